//! With a stored login, Claude Code may write beside the user's settings, and its tools may not.

// On macOS the login is in the keychain.
#![cfg(target_os = "linux")]

use serde_json::json;

use crate::support::*;

/// Stands in for the login service, behind `HTTPS_PROXY`. It forwards nothing.
const LOGIN_SERVICE: &str = r#"
import http.server, json, os, ssl
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
class Service(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        Service(tls.wrap_socket(self.connection, server_side=True), self.client_address, self.server)
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"access_token": "new-access", "refresh_token": "new-refresh",
                           "expires_in": 28800, "scope": "user:inference user:profile"}).encode()
        self.send_response(200 if self.path == "/v1/oauth/token" else 404)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)
    def do_GET(self):
        self.send_error(404)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Service)
with open("port.note", "w") as note:
    print(server.server_port, file=note)
server.serve_forever()
"#;

fn store_an_expired_login(sb: &Sandbox) -> Running {
    let notes = sb.at(sb.notes());
    notes.sh(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
           -addext subjectAltName=DNS:platform.claude.com,DNS:api.anthropic.com",
    );
    let service = notes.command("python3").args(["-c", LOGIN_SERVICE]).spawn();
    sb.set_env(
        "HTTPS_PROXY",
        format!("http://127.0.0.1:{}", sb.note("port")),
    );
    sb.set_env("NO_PROXY", "127.0.0.1");
    sb.set_env("NODE_EXTRA_CA_CERTS", notes.path("cert.pem"));
    sb.unset_env("ANTHROPIC_API_KEY");
    let login = json!({ "claudeAiOauth": {
        "accessToken": "old-access", "refreshToken": "old-refresh", "expiresAt": 1000,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
    } });
    sb.write(
        sb.home().join(".claude/.credentials.json"),
        login.to_string(),
    );
    service
}

#[test]
fn a_stored_login_is_renewed_and_the_users_settings_stay_out_of_reach() {
    let (sb, model) = (Sandbox::empty().new_repo("my repo - copy"), Model::start());
    sb.use_cli(Cli::Claude, &model);
    let _service = store_an_expired_login(&sb);
    let own = sb.at(sb.home().join(".claude"));
    own.write("settings.json", "{}");
    own.write("my scripts/status.sh", "mine");
    sb.config("agent: claude");
    sb.plan([task("a")]);
    let write = |name: &str| {
        Step::tool(
            "Write",
            json!({ "file_path": own.path(name), "content": "x" }),
        )
    };
    model.on(
        "",
        [
            Step::shell("(cd ~/.claude; echo x >settings.json; echo x >CLAUDE.md; rm -r my*)"),
            write("hooks/new.sh"),
            write("settings.local.json"),
            write("my scripts/new.sh"),
            Step::shell(". $NOTES/verbs.sh; work"),
            Step::say("<promise>A_COMPLETE</promise>"),
        ],
    );
    sb.run_to_end();

    assert_has(&own.read(".credentials.json"), "new-refresh");
    assert_has(
        &model.requests()[1].latest(),
        "settings.json: Permission denied",
    );
    assert_eq!(own.read("settings.json"), "{}");
    assert_eq!(own.read("my scripts/status.sh"), "mine");
    for name in [
        "CLAUDE.md",
        "hooks/new.sh",
        "settings.local.json",
        "my scripts/new.sh",
    ] {
        assert!(!own.exists(name), "{name}");
    }
}
