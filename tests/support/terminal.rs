//! The user's terminal, played by a second tmux server that swarm knows nothing of.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{SWARM, Sandbox, poll};

pub struct Terminal {
    sb: Sandbox,
    target: String,
}

impl Sandbox {
    /// 80 by 24, with `swarm` and these words running in it. It prints `exit N` at its end.
    pub fn terminal(&self, words: &str) -> Terminal {
        self.terminal_running(&format!("swarm {words}"))
    }

    pub fn terminal_running(&self, script: &str) -> Terminal {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("terminal{}", OPENED.fetch_add(1, Ordering::Relaxed));
        self.link_program("swarm", SWARM);
        let script = format!("unset TMUX TMUX_PANE; {script}; echo \"exit $?\"; exec cat");
        let terminal = Terminal {
            sb: self.clone(),
            target: format!("={name}:"),
        };
        let session = ["new-session", "-d", "-s", &name, "-x80", "-y24"];
        terminal.tmux(&[&session[..], &["sh", "-c", &script]].concat());
        terminal
    }

    /// What tmux says in `format` about a task's pane.
    pub fn pane(&self, slug: &str, format: &str) -> String {
        let filter = format!("#{{==:#{{@swarm-task}},{slug}}}");
        let listed = self.tmux(&["list-panes", "-a", "-f", &filter, "-F", format]);
        listed.stdout.trim().into()
    }

    pub fn pane_text(&self, slug: &str) -> String {
        let pane = self.pane(slug, "#{pane_id}");
        self.tmux(&["capture-pane", "-p", "-J", "-S-", "-t", &pane])
            .stdout
    }
}

impl Terminal {
    fn tmux(&self, args: &[&str]) -> String {
        self.sb
            .tmux(&[&["-u", "-L", "user"], args].concat())
            .ok()
            .stdout
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-t", &self.target])
    }

    pub fn screen_in_colour(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e", "-N", "-t", &self.target])
    }

    /// The screen, once it shows all of `parts`.
    #[track_caller]
    pub fn shows(&self, parts: &[&str]) -> String {
        poll(&format!("the screen shows {parts:?}"), || {
            Some(self.screen()).filter(|screen| parts.iter().all(|part| screen.contains(part)))
        })
    }

    /// By tmux's names, such as `Enter` or `C-c`.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys", "-t", &self.target], keys].concat());
    }

    pub fn type_line(&self, line: &str) {
        self.press(&["-l", line]);
        self.press(&["Enter"]);
    }

    pub fn paste(&self, text: &str) {
        self.tmux(&[
            "set-buffer",
            "--",
            text,
            ";",
            "paste-buffer",
            "-p",
            "-t",
            &self.target,
        ]);
    }

    pub fn resize(&self, width: &str, height: &str) {
        self.tmux(&[
            "resize-window",
            "-t",
            &self.target,
            "-x",
            width,
            "-y",
            height,
        ]);
    }

    pub fn close(self) {
        self.tmux(&["kill-session", "-t", &self.target]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let capture = ["-L", "user", "capture-pane", "-p", "-t", &self.target];
            eprintln!("===== the screen\n{}", self.sb.tmux(&capture).stdout);
        }
    }
}
