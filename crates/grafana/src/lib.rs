//! Results in PostgreSQL, and a Grafana dashboard over them. Internal to wavetap.

mod connection;
mod dashboard;
mod database;
mod results;
mod rows;
mod tls;

pub use dashboard::dashboard;
pub use database::Database;
pub use results::Results;

/// Why nothing was loaded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL is not one of PostgreSQL. It is not repeated, since it may hold a password.
    #[error(
        "cannot read the URL of the database: write postgres://USER@HOST:PORT/DATABASE, with any \
         password in PGPASSWORD or percent-encoded"
    )]
    Url,
    /// A certificate is to be checked, and this place has none to check it against.
    #[error("cannot read a root certificate from {0}: name a PEM file with sslrootcert=FILE")]
    NoRootCertificates(String),
    /// The server was not reached, not believed, or refused us.
    #[error("cannot connect to PostgreSQL; check the URL and the password")]
    Connect(#[source] postgres::Error),
    /// The transaction failed.
    #[error("cannot load the profile, so the database is as it was")]
    Load(#[source] postgres::Error),
}
