//! The hosts that a fenced command may reach.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Loopback is open besides these.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Network {
    /// Reached through the fence's proxy, which every package manager can use.
    pub registries: Vec<Host>,
    /// The user's own. Any program can reach these, so it must be able to look their names up.
    pub hosts: Vec<Host>,
}

impl Network {
    /// `host` is a name or an address.
    pub fn lists(&self, host: &str) -> bool {
        (self.registries.iter().chain(&self.hosts)).any(|it| it.matches(host))
    }

    pub fn allows_lookups(&self) -> bool {
        (self.hosts.iter()).any(|it| !matches!(it, Host::Addresses(_)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Host {
    Name(String),
    /// Every name that ends in a dot and this.
    Below(String),
    Addresses(IpNet),
}

impl Host {
    pub fn matches(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        match self {
            Self::Name(name) => host == *name,
            Self::Below(end) => host.strip_suffix(end).is_some_and(|it| it.ends_with('.')),
            Self::Addresses(range) => address(&host).is_some_and(|it| range.contains(&it)),
        }
    }
}

impl FromStr for Host {
    type Err = String;

    /// Of a URL or an address with a port, it takes the host.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        if let Some(range) = (text.parse().ok()).or_else(|| address(&text).map(IpNet::from)) {
            return Ok(Self::Addresses(range));
        }
        let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        let host = authority.rsplit('@').next().unwrap_or(authority);
        let host = match host.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => host,
        };
        let host = host.trim_end_matches('.');
        let below = host.strip_prefix("*.").or(host.strip_prefix('.'));
        match (address(host), below) {
            // That is a range with a mistake in it.
            (Some(_), _) if rest == text && rest != authority => {
                Err(format!("{text:?} is not a range"))
            }
            (Some(address), _) => Ok(Self::Addresses(address.into())),
            (_, Some(end)) if is_name(end) => Ok(Self::Below(end.into())),
            _ if is_name(host) => Ok(Self::Name(host.into())),
            _ => Err(format!("{text:?} is not a host")),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Below(end) => write!(out, "*.{end}"),
            Self::Addresses(it) if it.prefix_len() == it.max_prefix_len() => it.addr().fmt(out),
            Self::Addresses(range) => range.fmt(out),
        }
    }
}

fn is_name(text: &str) -> bool {
    let is_sign = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_sign);
    let is_number = text.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    text.len() <= 253 && text.split('.').all(is_label) && !is_number
}

pub(super) fn address(host: &str) -> Option<IpAddr> {
    let address: IpAddr = host.trim_matches(['[', ']']).parse().ok()?;
    Some(address.to_canonical())
}

/// A connection to 0.0.0.0 goes to loopback too.
pub fn is_loopback(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// The loopback address that `host` stands for. No lookup is made, since a name can carry data.
pub(super) fn on_loopback(host: &str) -> Option<IpAddr> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    if host == "localhost" || host.ends_with(".localhost") {
        return Some([127, 0, 0, 1].into());
    }
    let listed = || {
        let hosts = std::fs::read_to_string("/etc/hosts").ok()?;
        hosts.lines().find_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            let first = words.next()?;
            words.any(|it| it == host).then(|| address(first))?
        })
    };
    address(&host).or_else(listed).filter(|it| is_loopback(*it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_read_as_people_write_it() {
        for (text, host) in [
            (" Docs.RS. ", "docs.rs"),
            ("https://me:pw@npm.corp:8443/a/@b?c", "npm.corp"),
            ("db:5432", "db"),
            (".corp.example", "*.corp.example"),
            ("10.0.0.0/8", "10.0.0.0/8"),
            ("http://[2001:db8::1]:80/", "2001:db8::1"),
            ("2001:db8::1", "2001:db8::1"),
        ] {
            assert_eq!(text.parse::<Host>().unwrap().to_string(), host);
        }
        for text in [
            "*",
            "",
            "a b",
            "a.*.b",
            "a..b",
            "a,b",
            "10.0.0.0/33",
            "10.0.0.256",
            "5432",
        ] {
            assert!(text.parse::<Host>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_host_matches_no_name_that_only_looks_like_it() {
        for (entry, host, matches) in [
            ("docs.rs", "DOCS.rs.", true),
            ("docs.rs", "a.docs.rs", false),
            ("docs.rs", "docs.rs.example", false),
            ("*.corp.example", "a.b.corp.example", true),
            ("*.corp.example", "acorp.example", false),
            ("10.0.0.0/8", "[::ffff:10.1.2.3]", true),
            ("10.0.0.0/8", "10.1.2.3.example", false),
        ] {
            let entry: Host = entry.parse().unwrap();
            assert_eq!(entry.matches(host), matches, "{entry} {host}");
        }
    }
}
