//! Verification of the server's TLS certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

/// Who must have signed the server's certificate.
#[derive(Debug, PartialEq)]
pub enum Trust {
    /// psql's default. Packaged servers use self-signed certificates.
    Anyone,
    System,
    File(PathBuf),
}

pub fn connector(trust: &Trust) -> Result<MakeRustlsConnect, Error> {
    #[allow(deprecated, reason = "the post-quantum provider, aws-lc, is a far larger build")]
    let provider = Arc::new(crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3");
    let builder = match trust {
        Trust::Anyone => {
            let algorithms = builder.crypto_provider().signature_verification_algorithms;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnySigner(algorithms)))
        }
        Trust::System => {
            let found = rustls_native_certs::load_native_certs();
            builder.with_root_certificates(roots(found.certs, "this system's store")?)
        }
        Trust::File(path) => {
            let found = rustls_native_certs::load_certs_from_paths(Some(path), None);
            builder.with_root_certificates(roots(found.certs, &path.to_string_lossy())?)
        }
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

fn roots(certificates: Vec<CertificateDer<'_>>, place: &str) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() { Err(Error::NoRootCertificates(place.to_owned())) } else { Ok(roots) }
}

/// Checks only that the server holds the key of the certificate that it shows.
#[derive(Debug)]
struct AnySigner(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnySigner {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
