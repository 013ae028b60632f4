//! Who may see the dashboard.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};

const PROXY_HEADERS: [&str; 5] = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Audience {
    /// This machine, if --listen is a loopback address
    Local,
    /// Anyone who can reach --listen
    Shared,
    /// Nobody
    Off,
}

#[derive(Clone, clap::Args)]
pub struct Access {
    /// Who may see the dashboard, which shows readings and has no login
    #[arg(long = "dashboard", value_name = "WHO", env = "DRIFTLINE_DASHBOARD", default_value = "local")]
    audience: Audience,
    /// A name that browsers reach the dashboard by, beside localhost and IP addresses
    #[arg(
        long = "dashboard-host",
        value_name = "NAME",
        env = "DRIFTLINE_DASHBOARD_HOSTS",
        value_delimiter = ',',
        value_parser = host_name
    )]
    hosts: Vec<String>,
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.trim().chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    is_plain.then(|| text.trim().into()).ok_or("give a name alone, such as wall.example.org, with no scheme or port")
}

impl Access {
    /// The peer's address would not do: sidecars and rootless containers bring outsiders in over loopback.
    pub fn is_served_on(&self, address: SocketAddr) -> bool {
        self.audience == Audience::Shared || self.audience == Audience::Local && address.ip().is_loopback()
    }

    /// Completes "The dashboard is …".
    pub fn whereabouts(&self, address: SocketAddr) -> String {
        match self.audience {
            Audience::Off => "off".into(),
            _ if !self.is_served_on(address) => {
                "off, since --listen is not a loopback address; `--dashboard shared` shows it to that network".into()
            }
            _ if address.ip().is_unspecified() => {
                format!("at http://localhost:{}/ and on this machine's other addresses", address.port())
            }
            _ => format!("at http://{address}/"),
        }
    }

    /// A page from elsewhere can point its own name at this address, but its requests then bear that name.
    pub fn admit(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        if self.audience == Audience::Local && PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
            return Err("The dashboard is for this machine, and this request came through a proxy.\n  \
                help: start driftline with --dashboard shared\n");
        }
        let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = authority.as_ref().map_or("", Authority::host);
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        let is_known = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || !host.is_empty() && names.any(|name| name.eq_ignore_ascii_case(host));
        is_known.then_some(()).ok_or(
            "The dashboard does not answer to this name.\n  \
            help: use localhost or an IP address, or start driftline with --dashboard-host NAME\n",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_only_to_addresses_and_to_names_that_it_was_given() {
        let access = Access { audience: Audience::Shared, hosts: vec!["wall.example.org".into(), String::new()] };
        let admits = |host: &str| access.admit(&HeaderMap::from_iter([(header::HOST, host.parse().unwrap())])).is_ok();
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:9464", "[::1]:9464", "192.0.2.7", "Wall.example.org:443"] {
            assert!(admits(host), "{host}");
        }
        for host in
            ["", ":80", "example.org", "localhost.example.org", "127.0.0.1.example.org", "localhost@example.org"]
        {
            assert!(!admits(host), "{host}");
        }
        assert!(access.admit(&HeaderMap::new()).is_err());
    }

    #[test]
    fn only_sharing_serves_it_beyond_loopback() {
        let cases =
            [(Audience::Local, [true, true, false, false]), (Audience::Shared, [true; 4]), (Audience::Off, [false; 4])];
        for (audience, served) in cases {
            let access = Access { audience, hosts: Vec::new() };
            let addresses = ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "192.0.2.7:1"];
            assert_eq!(addresses.map(|address| access.is_served_on(address.parse().unwrap())), served);
        }
    }
}
