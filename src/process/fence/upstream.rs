//! The user's own proxy, as their variables name it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use percent_encoding::percent_decode_str;

use super::Host;
use super::hosts::on_loopback;
use crate::process::Env;

#[derive(Debug, Clone, Default)]
pub struct Upstream {
    http: Option<Server>,
    https: Option<Server>,
    /// `NO_PROXY`.
    exceptions: Vec<Host>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub host: String,
    pub port: u16,
    /// Whether it speaks plain HTTP. The fence's proxy can pass requests on to no other.
    is_usable: bool,
    /// A whole header line, or nothing.
    pub authorization: String,
}

impl Upstream {
    pub fn of(env: &Env) -> Self {
        let value = |name: &str| env.get(name).or_else(|| env.get(&name.to_uppercase()));
        let exceptions = value("no_proxy").unwrap_or_default();
        if exceptions.trim() == "*" {
            return Self::default();
        }
        let server = |name| Server::at(value(name).or_else(|| value("all_proxy"))?);
        let exceptions = exceptions.split([',', ' ']).flat_map(str::parse);
        // Here a name stands for all below it too.
        let with_subdomains = |host| match host {
            Host::Name(name) | Host::Below(name) => {
                vec![Host::Name(name.clone()), Host::Below(name)]
            }
            addresses => vec![addresses],
        };
        Self {
            http: server("http_proxy"),
            https: server("https_proxy"),
            exceptions: exceptions.flat_map(with_subdomains).collect(),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.servers().all(|it| it.is_usable)
    }

    /// Whoever connected to that port of this machine could reach any host.
    pub fn is_on_loopback_at(&self, port: u16) -> bool {
        (self.servers()).any(|it| it.port == port && on_loopback(&it.host).is_some())
    }

    fn servers(&self) -> impl Iterator<Item = &Server> {
        self.http.iter().chain(&self.https)
    }

    pub fn server_for(&self, host: &str, is_tunnel: bool) -> Option<&Server> {
        let server = if is_tunnel { &self.https } else { &self.http };
        (server.as_ref()).filter(|_| !self.exceptions.iter().any(|it| it.matches(host)))
    }
}

impl Server {
    fn at(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let place: Uri = format!("http://{place}").parse().ok()?;
        let login = STANDARD.encode(Vec::from_iter(percent_decode_str(login)));
        let is_usable = scheme.eq_ignore_ascii_case("http");
        Some(Self {
            host: place.host()?.trim_matches(['[', ']']).into(),
            port: place
                .port_u16()
                .unwrap_or(if is_usable { 80 } else { 1080 }),
            is_usable,
            authorization: match &*login {
                "" => String::new(),
                login => format!("Proxy-Authorization: Basic {login}\r\n"),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_are_read_as_curl_reads_them() {
        let mut env = Env::default();
        env.set("HTTPS_PROXY", "me:p%40ss@proxy.corp:3128/");
        env.set("no_proxy", "corp.example, 10.0.0.0/8");
        let upstream = Upstream::of(&env);
        let server = upstream.server_for("crates.io", true).unwrap();
        assert_eq!((&*server.host, server.port), ("proxy.corp", 3128));
        assert!(server.authorization.contains("Basic bWU6cEBzcw=="));
        assert_eq!(upstream.server_for("crates.io", false), None);
        for host in ["corp.example", "npm.corp.example", "10.1.1.1"] {
            assert_eq!(upstream.server_for(host, true), None);
        }
        assert!(upstream.is_usable());
        env.set("ALL_PROXY", "socks5://127.0.0.1:1080");
        assert!(!Upstream::of(&env).is_usable());
    }
}
