//! This installation's certificate authority. Sandboxes get its certificate, and never its key.

use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use serde::{Deserialize, Serialize};

use crate::egress::{roots, stored};
use crate::home::Home;

/// For clients whose clock is behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(48);
const OWN_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 365 * 30);
const ISSUED_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 7);

#[derive(Serialize, Deserialize)]
struct Stored {
    key: String,
    certificate: String,
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// In PEM. The first call of an installation makes the authority.
    pub fn certificate(home: &Home) -> io::Result<String> {
        Ok(read_or_create(home)?.certificate)
    }

    pub(in crate::egress) fn open(home: &Home) -> io::Result<Self> {
        let key = KeyPair::from_pem(&read_or_create(home)?.key).map_err(io::Error::other)?;
        Ok(Self(Issuer::new(own_parameters(), key)))
    }

    /// A server that claims to be `name`. Each has a key of its own, which is cheaper than a cache.
    pub(in crate::egress) fn identity(
        &self,
        name: &str,
        protocols: Vec<Vec<u8>>,
    ) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error>> {
        let mut parameters = CertificateParams::new([name.to_owned()])?;
        describe(&mut parameters, "DefenseClaw proxy", ISSUED_LIFETIME);
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Strict verifiers, such as Python's since 3.13, require it.
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![parameters.signed_by(&key, &self.0)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(roots::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key.serialize_der().try_into()?)?;
        config.alpn_protocols = protocols;
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

fn read_or_create(home: &Home) -> io::Result<Stored> {
    let path = home.store().join("authority.json");
    loop {
        if let Some(stored) = stored::read(&path)? {
            return Ok(stored);
        }
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = own_parameters().self_signed(&key).map_err(io::Error::other)?.pem();
        let draft = stored::draft(&path, &Stored { key: key.serialize_pem(), certificate })?;
        draft.as_file().sync_all()?;
        // Of several first starts at once, one wins, and all use its authority.
        match draft.persist_noclobber(&path) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(lost.error);
            }
            _ => {}
        }
    }
}

fn own_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    describe(&mut parameters, "DefenseClaw sandbox authority", OWN_LIFETIME);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

fn describe(parameters: &mut CertificateParams, name: &str, lifetime: SignedDuration) {
    let from_now = |offset: SignedDuration| {
        let since_epoch = Timestamp::now().as_duration() + offset;
        rcgen::date_time_ymd(1970, 1, 1) + since_epoch.unsigned_abs()
    };
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = from_now(-BACKDATING);
    parameters.not_after = from_now(lifetime);
}
