//! The warm `opencode serve`.

use serde_json::Value;

use crate::support::{Cli, Sandbox, Step, alive, kill, until};

impl Sandbox {
    fn server_file(&self, name: &str) -> Value {
        let text = self.read(self.state_dir().join("server").join(name));
        serde_json::from_str::<Value>(&text).unwrap()["data"].take()
    }

    fn server_host(&self) -> Option<u32> {
        self.holder("server/host.lock")
    }

    /// The ids of the sessions that the server is working on, or its HTTP status.
    fn busy_sessions(&self, with_password: bool) -> Result<Vec<String>, u16> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let address = self.server_file("address.json");
        let url = format!("{}/session/status", address["url"].as_str().unwrap());
        assert!(url.starts_with("http://127.0.0.1:"), "{url}");
        let mut request = minreq::get(url);
        if with_password {
            let login = format!("opencode:{}", address["password"].as_str().unwrap());
            let login = format!("Basic {}", BASE64_STANDARD.encode(login));
            request = request.with_header("authorization", login);
        }
        let response = request.send().unwrap();
        if response.status_code != 200 {
            return Err(response.status_code);
        }
        let sessions: Value = serde_json::from_slice(response.as_bytes()).unwrap();
        Ok(sessions.as_object().unwrap().keys().cloned().collect())
    }
}

#[test]
fn one_server_takes_all_jobs_ends_the_turns_of_dead_ones_and_leaves_when_idle() {
    let (sb, model) = Sandbox::with_cli(Cli::OpenCode);
    model.on("HANG", [Step::hang().forever()]);
    let echo = Step::compute(|request| Step::say(request.latest().lines().last().unwrap()));
    model.on("", [echo.forever()]);
    let start = |n| sb.spawn_swarm(&["delegate", &format!("Task {n}")]);
    let jobs: Vec<_> = (0..20).map(start).collect();
    for (n, job) in jobs.into_iter().enumerate() {
        assert_eq!(
            job.wait().ok().never_says("warm server").stdout,
            format!("Task {n}\n")
        );
    }
    let host = sb.server_host().unwrap();
    assert_eq!(sb.busy_sessions(false), Err(401));
    let writable = sb.server_file("hosting.json")["fence"]["writable"].take();
    let opens_checkout = |path: &Value| sb.dir.starts_with(path.as_str().unwrap());
    assert!(!writable.as_array().unwrap().iter().any(opens_checkout));

    for is_killed in [false, true] {
        let id = sb.delegate_in_background(&["HANG"]);
        until("the server is at work", || {
            sb.busy_sessions(true).unwrap().len() == 1
        });
        match is_killed {
            true => kill(&[sb.holder(&format!("jobs/{id}/lock")).unwrap()]),
            false => drop(sb.swarm(&["jobs", "cancel"]).ok()),
        }
        until("the turn has ended", || {
            sb.busy_sessions(true).unwrap().is_empty()
        });
    }
    assert_eq!(sb.server_host(), Some(host));

    // A new key has to reach OpenCode, so the server is replaced.
    sb.set_env("OPENAI_API_KEY", "new");
    sb.set_env("SWARM_SERVER_IDLE", "1s");
    sb.delegate(&["Again"]).ok().never_says("warm server");
    assert!(!alive(host));
    until("nothing is left running", || sb.processes().is_empty());
}

#[test]
fn a_job_outlives_the_death_of_the_server() {
    let (sb, model) = Sandbox::with_cli(Cli::OpenCode);
    model.on("", [Step::hang(), Step::say("Fine.").forever()]);
    let job = sb.spawn_swarm(&["delegate", "Hello"]);
    until("the model is asked", || model.requests().len() == 1);
    kill(&[sb.server_host().unwrap()]);
    assert_eq!(job.wait().ok().says("model mock/coder").stdout, "Fine.\n");
    assert_eq!(model.requests()[1].tools(), ["glob", "grep", "read"]);
}
