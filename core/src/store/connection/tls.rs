//! TLS settings, and what to tell the user when a certificate is refused.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    self, AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct,
    InconsistentKeys, RootCertStore, SignatureScheme,
};

use super::Failure;
use super::url::Address;
use crate::{Error, ErrorKind, Options, Result};

pub(super) fn connector(options: &Options) -> Result<TlsConnector> {
    // Named here, since the process-wide default is the host's to set.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is light to build"
    )]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier::new(options, &provider)?;
    let identity = identity(options, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Internal, format!("TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match identity {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

/// The refusal that `error` stands for, if trying again cannot mend it.
pub(super) fn refusal(error: &io::Error, address: &Address) -> Option<Failure> {
    use AlertDescription as Alert;
    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    let (kind, mend) = match error {
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => (
            ErrorKind::Denied,
            "use a host name that its certificate lists, or set tls_insecure to accept any",
        ),
        rustls::Error::InvalidCertificate(_) => (
            ErrorKind::Denied,
            "if its certificate is self-signed or from a private authority, give that as tls_ca, \
             or set tls_insecure to accept any",
        ),
        rustls::Error::AlertReceived(
            Alert::AccessDenied
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRequired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::DecryptError
            | Alert::HandshakeFailure
            | Alert::UnknownCA
            | Alert::UnsupportedCertificate,
        ) => (
            ErrorKind::Denied,
            "give a client certificate that it trusts as tls_cert and tls_key",
        ),
        rustls::Error::InvalidMessage(_)
        | rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(Alert::ProtocolVersion) => (
            ErrorKind::Unsupported,
            "rediss:// needs TLS 1.2 or 1.3; if that port has no TLS, use redis://",
        ),
        _ => return None,
    };
    let message = format!("TLS with {address} failed ({error}); {mend}");
    Some(Failure::refused(kind, message))
}

fn identity(options: &Options, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let Some(cert) = &options.tls_cert else {
        return match options.tls_key {
            Some(_) => Err(Error::invalid("tls_key needs tls_cert")),
            None => Ok(None),
        };
    };
    let chain = certificates("tls_cert", cert)?;
    // One file may hold both.
    let key = read_pem("tls_key", options.tls_key.as_ref().unwrap_or(cert))?;
    let key = PrivateKeyDer::from_pem_slice(&key)
        .map_err(|_| Error::invalid("tls_key must be a PEM private key with no passphrase"))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|error| Error::invalid(format!("tls_key: {error}")))?;
    let identity = CertifiedKey::new(chain, key);
    // Other faults are the server's to judge: it takes X.509 v1, which rustls cannot read.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(Error::invalid("tls_key is not the key of tls_cert"));
    }
    Ok(Some(identity))
}

/// Never quotes `source`, which may be a key that was pasted without its first line.
fn read_pem(option: &str, source: &str) -> Result<Vec<u8>> {
    if source.contains("-----BEGIN") {
        return Ok(source.into());
    }
    fs::read(source).map_err(|error| {
        Error::invalid(format!(
            "{option} is neither PEM text nor a readable file: {error}"
        ))
    })
}

fn certificates(option: &str, source: &str) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_pem(option, source)?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Error::invalid(format!("{option} must hold PEM certificates")))
}

fn authorities(tls_ca: Option<&str>) -> Result<Vec<CertificateDer<'static>>> {
    match tls_ca {
        None => Ok(rustls_native_certs::load_native_certs().certs),
        Some(folder) if Path::new(folder).is_dir() => {
            Ok(rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs)
        }
        Some(source) => certificates("tls_ca", source),
    }
}

#[derive(Debug)]
enum Verifier {
    Insecure(Vec<SignatureScheme>),
    Trusting {
        webpki: Arc<WebPkiServerVerifier>,
        authorities: Vec<CertificateDer<'static>>,
    },
}

impl Verifier {
    fn new(options: &Options, provider: &Arc<CryptoProvider>) -> Result<Self> {
        if options.tls_insecure {
            let algorithms = provider.signature_verification_algorithms;
            return Ok(Self::Insecure(algorithms.supported_schemes()));
        }
        let authorities = authorities(options.tls_ca.as_deref())?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let webpki = webpki.build().map_err(|_| match options.tls_ca {
            Some(_) => Error::invalid("tls_ca holds no usable certificate"),
            None => {
                Error::invalid("this system has no root certificates; install them or set tls_ca")
            }
        })?;
        Ok(Self::Trusting {
            webpki,
            authorities,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Self::Trusting {
            webpki,
            authorities,
        } = self
        else {
            return Ok(ServerCertVerified::assertion());
        };
        match webpki.verify_server_cert(cert, chain, name, ocsp, now) {
            // `openssl req -x509` marks a self-signed certificate as an authority, which webpki
            // refuses from a server, after checking its dates, even if that very one is trusted.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if authorities.contains(cert) =>
            {
                verify_server_name(&ParsedCertificate::try_from(cert)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Insecure(_) => Ok(HandshakeSignatureValid::assertion()),
            Self::Trusting { webpki, .. } => {
                webpki.verify_tls12_signature(message, cert, signature)
            }
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Insecure(_) => Ok(HandshakeSignatureValid::assertion()),
            Self::Trusting { webpki, .. } => {
                webpki.verify_tls13_signature(message, cert, signature)
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        match self {
            Self::Insecure(schemes) => schemes.clone(),
            Self::Trusting { webpki, .. } => webpki.supported_verify_schemes(),
        }
    }
}
