//! Tells a failure of TLS or SASL, which waiting will not mend, from a broker that is down.

use std::time::Duration;

use rdkafka::consumer::Consumer;

use super::client::{Detached, Reader};
use super::describe::describe;
use crate::config::Kafka;
use crate::failure::usage;

/// The context of an error that certificates, credentials or ACLs cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot use Kafka at {0}")]
pub struct Refused(pub(super) String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    Password,
    Mechanism,
    BrokerCertificate,
    OwnCertificate,
}

impl Refusal {
    /// It goes by librdkafka's words, since its codes are the same for a connection that merely broke.
    pub(super) fn of(reason: &str) -> Option<Self> {
        let signs = [
            ("Authentication failed", Self::Password),
            ("mechanism handshake failed: Broker", Self::Mechanism),
            ("certificate verify failed", Self::BrokerCertificate),
            ("alert certificate", Self::OwnCertificate),
            ("alert bad certificate", Self::OwnCertificate),
            ("alert unknown ca", Self::OwnCertificate),
        ];
        signs.into_iter().find(|(sign, _)| reason.contains(sign)).map(|(_, refusal)| refusal)
    }
}

impl Kafka {
    /// `reason` is what librdkafka said, and `took` how long that took to come.
    pub(super) fn explain(&self, refusal: Refusal, reason: &str, took: Duration) -> anyhow::Error {
        // Its reasons begin with the connection, as in `ssl://HOST:PORT/bootstrap: `.
        let broker = reason.split_once(": ").map_or(reason, |(broker, _)| broker);
        match refusal {
            Refusal::Password => usage(
                format!("the user name or password was refused ({reason})"),
                "check `sasl.username` and `sasl.password`, and that the user is known for this `sasl.mechanism`",
            ),
            Refusal::Mechanism => usage(
                format!("the listener does not offer this kind of SASL ({reason})"),
                "set `sasl.mechanism` and `security.protocol` to what the listener has",
            ),
            Refusal::BrokerCertificate if self.trusts_certificate_under_any_name(took) => usage(
                format!("the certificate of {broker} is for another host name"),
                "use a name that it lists, in `kafka.brokers` and in the brokers' `advertised.listeners`",
            ),
            Refusal::BrokerCertificate => usage(
                format!("the certificate of {broker} is not signed by a trusted CA, or is out of date"),
                "set `ssl.ca.location` to the certificate of the CA that signed it",
            ),
            Refusal::OwnCertificate => usage(
                format!("the broker wants a client certificate that it trusts ({reason})"),
                "set `ssl.certificate.location` and `ssl.key.location` to a current one from the broker's CA",
            ),
        }
    }

    /// OpenSSL has one error for a wrong CA and a wrong name. This tries again without SASL, so no password is sent.
    fn trusts_certificate_under_any_name(&self, took: Duration) -> bool {
        let settings = [("security.protocol", "ssl"), ("ssl.endpoint.identification.algorithm", "none")];
        self.client::<Reader>(&settings).map(Detached::new).is_ok_and(|reader| {
            // A listener that wants SASL will never answer, so this waits only for another refusal.
            _ = describe(&reader, &["driftline".into()], Duration::from_secs(1) + 2 * took);
            !matches!(reader.context().take_refusal(), Some((Refusal::BrokerCertificate, _)))
        })
    }
}
