//! Turns `kafka.properties` into what librdkafka takes: secrets read, paths resolved, and a CA store to trust.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::config::Kafka;
use crate::failure::usage;

/// Asks librdkafka to look for the system's CA store. The built-in OpenSSL would look only in /usr/local/ssl.
const SYSTEM_STORE: &str = "probe";

impl Kafka {
    /// Each client reads the secrets afresh, so one that was replaced needs no restart.
    pub(super) fn revealed_properties(&self) -> Result<BTreeMap<&str, String>> {
        let mut properties = BTreeMap::new();
        for (key, secret) in &self.properties {
            let mut value = secret.reveal().with_context(|| format!("the Kafka property {key:?}"))?;
            if key.starts_with("ssl.") && key.ends_with(".location") && value != SYSTEM_STORE {
                let path = self.folder.join(&value);
                // OpenSSL would quote the value, which by an easy mistake is the key itself.
                let remedy = "give its path as a plain string, absolute or relative to the config file";
                ensure!(path.exists(), usage(format!("the Kafka property {key:?} names no file"), remedy));
                value = path.to_string_lossy().into_owned();
            }
            properties.insert(key.as_str(), value);
        }
        let names_a_store = properties.contains_key("ssl.ca.pem")
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if !names_a_store {
            properties.entry("ssl.ca.location").or_insert_with(|| SYSTEM_STORE.into());
        }
        Ok(properties)
    }

    /// Without `security.protocol`, librdkafka passes over the other settings and connects in plain text.
    pub fn forgets_its_protocol(&self) -> bool {
        !self.properties.contains_key("security.protocol")
            && self.properties.keys().any(|key| key.starts_with("ssl.") || key.starts_with("sasl."))
    }
}
