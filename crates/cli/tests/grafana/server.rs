//! A PostgreSQL of the test's own.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;
use wavetap_virtual_node::system_tool;

const PROGRAMS: &str = "/usr/lib/postgresql/15/bin";
const NOBODY: u32 = 65534;

pub struct Server {
    folder: TempDir,
    pub port: u16,
}

impl Server {
    /// It listens on a socket in its folder, and asks for no password there.
    pub fn start() -> Option<Self> {
        Self::start_with(|_| "-c listen_addresses=".to_owned())
    }

    /// It also listens on loopback, for TLS and passwords only. `root.pem` signs its certificate,
    /// which is for 127.0.0.1, and `other.pem` does not.
    pub fn start_with_tls() -> Option<Self> {
        Self::start_with(|server| {
            let certify = |name: &str, more: &str| {
                let options = format!(
                    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
                     -keyout {name}.key -out {name}.pem {more}"
                );
                server.run("openssl", options.split_whitespace());
            };
            certify("root", "");
            certify("other", "");
            certify(
                "server",
                "-CA root.pem -CAkey root.key -addext basicConstraints=CA:false \
                 -addext subjectAltName=IP:127.0.0.1",
            );
            let rules = "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
            fs::write(server.file("data/pg_hba.conf"), rules).unwrap();
            "-h 127.0.0.1 -l -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key".into()
        })
    }

    fn start_with(configure: impl FnOnce(&Self) -> String) -> Option<Self> {
        system_tool(PROGRAMS)?;
        // The path of a socket must be short, and another user must get to it.
        let folder = TempDir::new_in("/tmp").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder, port };
        let cluster = "-D data -U admin -A trust -E UTF8 --no-locale --no-sync";
        server.run(&format!("{PROGRAMS}/initdb"), cluster.split(' '));
        let settings =
            format!("-F -p {port} -k {} {}", server.file("").display(), configure(&server));
        server.run(
            &format!("{PROGRAMS}/pg_ctl"),
            ["start", "-D", "data", "-l", "log", "-o", &settings],
        );
        Some(server)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // PostgreSQL does not run as root.
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder);
        command
    }

    fn run<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) {
        let output = self.command(program).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.file("log")).unwrap_or_default();
        assert!(output.status.success(), "{}{log}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self, user: &str) -> String {
        let socket = self.folder.path().display();
        format!("postgres:///postgres?host={socket}&port={}&user={user}", self.port)
    }

    /// Runs statements as Grafana does, as one text. Gives rows of cells, with "" for NULL.
    pub fn query_as(&self, user: &str, statements: &str) -> Vec<Vec<String>> {
        let mut client = Client::connect(&self.url(user), NoTls).unwrap();
        let messages = client.simple_query(statements).expect(statements);
        let cells = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|it| row.get(it).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        messages.into_iter().filter_map(cells).collect()
    }

    pub fn query(&self, statements: &str) -> Vec<Vec<String>> {
        self.query_as("admin", statements)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut stop = self.command(&format!("{PROGRAMS}/pg_ctl"));
        _ = stop.args(["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
