//! What a load leaves in the database.

use std::thread;

use crate::{Server, fails, grafana, load, succeeds, workload};

/// Every row, but for the time of loading.
fn contents(server: &Server) -> Vec<Vec<String>> {
    let tables = server.query(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'wavetap' AND tablename <> 'profiles'",
    );
    let mut rows = server.query("SELECT profile, name FROM wavetap.profiles");
    for table in tables.concat() {
        let own = server.query(&format!("SELECT * FROM wavetap.{table}"));
        assert!(!own.is_empty(), "{table} is empty");
        rows.extend(own);
    }
    rows.sort();
    rows
}

#[test]
fn a_profile_is_replaced_and_never_doubled() {
    let Some(server) = Server::start() else { return };
    let profile = workload("host", "stream");
    // The first loads also race to create the tables.
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| load(&server, profile.path(), &[]));
        }
    });
    let first = contents(&server);
    load(&server, &profile.path().join("."), &[]);
    assert_eq!(contents(&server), first);

    load(&server, profile.path(), &["--name", "second"]);
    load(&server, profile.path(), &["--name", "second", "--kernel", "stream"]);
    let kernels = "SELECT name, count(*) FROM wavetap.kernels JOIN wavetap.profiles USING (profile)
        GROUP BY name ORDER BY name";
    let (kernels, folder) = (server.query(kernels), profile.path().file_name().unwrap());
    assert!(kernels[0][0].starts_with(&format!("{} (", folder.display())), "{kernels:?}");
    assert_eq!([&*kernels[0][1], &kernels[1][0], &kernels[1][1]], ["3", "second", "1"]);

    server.query("DELETE FROM wavetap.profiles WHERE name = 'second'");
    assert_eq!(contents(&server), first);
}

#[test]
fn a_load_that_fails_changes_nothing() {
    let Some(server) = Server::start() else { return };
    load(&server, workload("host", "old").path(), &["--name", "run", "-o", "first.json"]);
    let before = contents(&server);
    // This table is filled last.
    server.query("ALTER TABLE wavetap.roofline_points ADD CHECK (false) NOT VALID");
    let new = workload("host", "new");
    for name in ["run", "other"] {
        let message =
            fails(grafana(&server, new.path(), &server.url("admin")).args(["--name", name]));
        assert!(
            message.contains("is unchanged") && message.contains("check constraint"),
            "{message}"
        );
        assert_eq!(contents(&server), before);
    }
    assert!(!server.file("wavetap-dashboard.json").exists());
}

#[test]
fn only_the_first_load_needs_the_right_to_create() {
    let Some(server) = Server::start() else { return };
    let profile = workload("host", "stream");
    server.query("CREATE ROLE loader LOGIN");
    let mut command = grafana(&server, profile.path(), &server.url("loader"));
    assert!(fails(&mut command).contains("permission denied"));
    load(&server, profile.path(), &[]);
    server.query(
        "GRANT USAGE ON SCHEMA wavetap TO loader;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA wavetap TO loader",
    );
    assert!(succeeds(&mut command).contains("as profile 1"));
}

#[test]
fn the_database_gets_no_argument_and_no_folder_and_keeps_namesakes_apart() {
    let Some(server) = Server::start() else { return };
    let folders = [(); 2].map(|()| tempfile::Builder::new().prefix("private").tempdir().unwrap());
    for folder in &folders {
        let profile = folder.path().join("run");
        std::fs::rename(workload("host", "stream").keep(), &profile).unwrap();
        let system = "hostname,workload_name,gpu_model,gpu_arch,command\n\
                      n1,small,MI210,gfx90a,/private/bin/app --in private.txt\n";
        std::fs::write(profile.join("sysinfo.csv"), system).unwrap();
        std::fs::write(profile.join("cut.json"), r#"{"traceEvents":[{"ph":"X","#).unwrap();
        load(&server, &profile, &[]);
    }
    assert_eq!(server.query("SELECT command FROM wavetap.profiles"), [["app"], ["app"]]);
    let all = format!("{:?}", contents(&server));
    assert!(all.contains("cut.json") && !all.contains("private"), "{all}");
}
