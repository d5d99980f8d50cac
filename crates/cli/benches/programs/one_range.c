// The shortest process that is recorded: it sets one range.
int roctxRangePushA(const char *), roctxRangePop(void);

int main(void) {
  roctxRangePushA("range");
  roctxRangePop();
  return 0;
}
