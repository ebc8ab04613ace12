//! A network of a test's own, with hosts that are not on loopback and no way out.

use std::any::type_name_of_val;
use std::env;
use std::process::Command;

use crate::support::*;

/// Addresses that are set aside for examples.
pub const WANTED: &str = "192.0.2.1";
pub const OTHER: &str = "192.0.2.2";
const NAME_SERVER: &str = "192.0.2.53";

const INSIDE: &str = "SWARM_TEST_IN_OWN_NETWORK";

const AT_WANTED: &str = "wanted.test a.corp.test npm.corp.test registry.npmjs.org pypi.org \
    index.crates.io static.crates.io";

/// Runs the test again in new namespaces, where `body` is called. Closures are named after the test
/// that holds them.
pub fn in_own_network(body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    let name = type_name_of_val(&body).trim_start_matches("fence::");
    let name = name.trim_end_matches("::{{closure}}");
    let files = tempfile::tempdir().unwrap();
    let script = format!(
        r#"ip link set lo up
        for address in {WANTED} {OTHER} {NAME_SERVER}; do ip address add $address/32 dev lo; done
        printf '127.0.0.1 localhost\n{WANTED} {AT_WANTED}\n{OTHER} other.test\n' >"$0/hosts"
        echo 'nameserver {NAME_SERVER}' >"$0/resolv.conf"
        for file in hosts resolv.conf; do mount --bind "$0/$file" /etc/$file; done
        exec "$@""#
    );
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount"]).env(INSIDE, "1");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["sh", "-ec", &script]).arg(files.path());
    command.arg(env::current_exe().unwrap());
    let output = command.args(["--exact", name]).output().unwrap();
    let text = [output.stdout, output.stderr].concat();
    assert_has(&String::from_utf8_lossy(&text), "ok. 1 passed");
}

/// Serves the folder `www` on ports 80 and 443, and notes each request and each datagram to port 53
/// under `arrived`. On port 3128 it is a proxy, which answers for every host itself.
const SERVERS: &str = r#"
import functools, http.server, socket, socketserver, ssl, threading
def note(text):
    with open("arrived.note", "a") as file:
        print(text, file=file)
class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        note(f"{self.connection.getsockname()[0]} {self.headers['host']} {self.path}")
class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        note(f"proxy {self.path} {self.headers['proxy-authorization']}")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"from the proxy")
    def do_CONNECT(self):
        note(f"proxy {self.path} {self.headers['proxy-authorization']}")
        self.send_response(200)
        self.end_headers()
        files(tls.wrap_socket(self.connection, server_side=True), self.client_address, self.server)
files = functools.partial(Files, directory="www")
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 53))
for port, handler in [(80, files), (443, files), (3128, Proxy)]:
    server = socketserver.ThreadingTCPServer(("", port), handler)
    if port == 443:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
note("ready")
while True:
    question, client = datagrams.recvfrom(999)
    note(f"datagram {question}")
    no_such_name = b"\x81\x83"
    datagrams.sendto(question[:2] + no_such_name + question[4:], client)
"#;

/// Each host's front page says `served`. The sandbox's tools trust the certificate.
pub fn serve(sb: &Sandbox) -> Running {
    assert!(env::var_os(INSIDE).is_some());
    let notes = sb.at(sb.notes());
    notes.write("www/index.html", "served\n");
    let names = Vec::from_iter(AT_WANTED.split(' ').map(|name| format!("DNS:{name}")));
    notes.sh(&format!(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -keyout issuer.key -out issuer.pem -subj /CN=issuer -addext keyUsage=keyCertSign
        $new -keyout server.key -out server.pem -subj /CN=server -CA issuer.pem -CAkey issuer.key \
          -addext basicConstraints=CA:FALSE -addext subjectAltName={}",
        names.join(",")
    ));
    for name in [
        "CURL_CA_BUNDLE",
        "npm_config_cafile",
        "PIP_CERT",
        "CARGO_HTTP_CAINFO",
    ] {
        sb.set_env(name, notes.path("issuer.pem"));
    }
    let servers = notes.command("python3").args(["-c", SERVERS]).spawn();
    sb.note("arrived");
    servers
}

/// All that the servers have been sent.
pub fn arrived(sb: &Sandbox) -> String {
    sb.noted("arrived").join("\n")
}
