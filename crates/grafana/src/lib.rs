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
    /// The URL is left out of the message, since it may contain a password.
    #[error(
        "cannot read the URL of the database: write postgres://USER@HOST:PORT/DATABASE, with any \
         password in PGPASSWORD or percent-encoded"
    )]
    Url,
    /// The server's certificate must be verified, but this file or store has no root certificate.
    #[error("cannot read a root certificate from {0}: name a PEM file with sslrootcert=FILE")]
    NoRootCertificates(String),
    /// The server was unreachable, failed verification, or refused the connection.
    #[error("cannot connect to PostgreSQL; check the URL and the password")]
    Connect(#[source] postgres::Error),
    /// The transaction failed.
    #[error("cannot load the profile, so the database is unchanged")]
    Load(#[source] postgres::Error),
}
