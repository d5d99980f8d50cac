//! Connects to PostgreSQL, given a URL in psql's syntax.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use postgres::{Client, Config};

use crate::Error;
use crate::tls::{self, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn open(url: &str) -> Result<Client, Error> {
    let (mut config, trust) = parse(url).ok_or(Error::Url)?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.connect(tls::connector(&trust)?).map_err(Error::Connect)
}

/// Returns no reason for a failure, because the client library's error may quote a password.
fn parse(url: &str) -> Option<(Config, Trust)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    // If a password has an unescaped `@`, its tail would be looked up as a host or sent as a name.
    if !address.contains("://") || url.matches('@').count() > 1 {
        return None;
    }
    // The client library rejects the certificate settings, so they are handled here.
    let (mut trust, mut others) = (Trust::Anyone, Vec::new());
    let mut needs_tls = false;
    for setting in query.split('&').filter(|setting| !setting.is_empty()) {
        match setting.split_once('=')? {
            ("sslmode", "verify-ca" | "verify-full") | ("sslrootcert", "system") => {
                needs_tls = true;
            }
            ("sslrootcert", file) => {
                trust = Trust::File(PathBuf::from(&*percent_decode_str(file).decode_utf8().ok()?));
            }
            _ => others.push(setting),
        }
    }
    if needs_tls {
        others.push("sslmode=require");
        if trust == Trust::Anyone {
            trust = Trust::System;
        }
    }
    let config: Config = format!("{address}?{}", others.join("&")).parse().ok()?;
    let has_host = !config.get_hosts().is_empty() || !config.get_hostaddrs().is_empty();
    has_host.then_some((config, trust))
}

#[cfg(test)]
mod tests {
    use postgres::config::SslMode::{Disable, Prefer, Require};

    use super::*;

    #[test]
    fn the_settings_about_certificates_mean_what_they_do_in_psql() {
        let file = || Trust::File("/a b.pem".into());
        for (query, expected) in [
            ("", (Prefer, Trust::Anyone)),
            ("?sslmode=disable", (Disable, Trust::Anyone)),
            ("?sslmode=require", (Require, Trust::Anyone)),
            ("?sslmode=require&sslrootcert=/a%20b.pem", (Require, file())),
            ("?sslrootcert=/a%20b.pem&sslmode=verify-ca", (Require, file())),
            ("?sslmode=verify-full&connect_timeout=3", (Require, Trust::System)),
            ("?sslrootcert=system", (Require, Trust::System)),
        ] {
            let (config, trust) = parse(&format!("postgres://me@server/gpus{query}")).unwrap();
            assert_eq!((config.get_ssl_mode(), trust), expected, "{query}");
        }
    }

    #[test]
    fn a_url_that_could_be_misread_is_refused() {
        for url in ["", "server", "mysql://server", "postgres:///gpus", "postgres://me:a@b@server"]
        {
            assert!(parse(url).is_none(), "{url}");
        }
    }
}
