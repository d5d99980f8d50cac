// signals shield SIGNAL... -- COMMAND...   ignores each SIGNAL, or blocks -SIGNAL, and runs COMMAND
// signals count SIGNAL                     prints its pid, and then each SIGNAL that it gets, until
//                                          signal 64 comes
// signals terminal COMMAND...              runs COMMAND as the leader of a session on a new terminal,
//                                          types there what it reads, and hangs up at the end of that
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int shield(char **words) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (; strcmp(*words, "--"); words++) {
    int number = atoi(*words);
    if (number > 0) signal(number, SIG_IGN);
    if (number < 0) sigaddset(&blocked, -number);
  }
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  return execvp(words[1], words + 1);
}

static int count(int number) {
  sigset_t awaited;
  sigemptyset(&awaited), sigaddset(&awaited, number), sigaddset(&awaited, 64);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  alarm(120);  // A hang fails its test.
  dprintf(1, "%d\n", getpid());
  for (int got; (got = sigwaitinfo(&awaited, NULL)) != 64;)
    if (got > 0) dprintf(1, "got %d\n", got);
  return 0;
}

static int terminal(char **command) {
  int keyboard = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), status;
  if (grantpt(keyboard) || unlockpt(keyboard)) return 1;
  if (fork() == 0) {
    setsid();
    dup2(open(ptsname(keyboard), O_RDWR), 0);
    return execvp(*command, command);
  }
  close(1);
  for (char key; read(0, &key, 1) == 1 && write(keyboard, &key, 1) == 1;) continue;
  close(keyboard);
  wait(&status);
  return status != 0;
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  if (!strcmp(argv[1], "shield")) return shield(argv + 2);
  return strcmp(argv[1], "count") ? terminal(argv + 2) : count(atoi(argv[2]));
}
