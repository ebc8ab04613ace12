//! Programs that cannot start inside the fence, whatever it opens, and what to do instead.

const SNAP: &str = "A snap cannot start inside the fence. Install the program in another way, \
    as from its makers' own download, and put that first on PATH.";

const SUDO: &str = "`sudo` cannot work inside the fence. Do what needs root yourself, before \
    `swarm launch`.";

const CHROMIUM: &str = "Chromium's own sandbox cannot start inside the fence. Start it with \
    --no-sandbox (in Playwright: `chromiumSandbox: false`), always or where SWARM_FENCED is set.";

const SEATBELT: &str = "A second sandbox cannot start inside the fence. Turn the tool's own off, \
    as with `swift build --disable-sandbox` and `swift test --disable-sandbox`.";

/// What each of them prints. The fence keeps a setuid program from gaining rights, and lets
/// no other sandbox be raised.
const SIGNS: [(&str, &[&str]); 4] = [
    (
        SNAP,
        &[
            "need to run as root or suid",
            "snap-confine is packaged without necessary permissions",
            "/run/snapd/",
        ],
    ),
    (
        SUDO,
        &[
            "\"no new privileges\" flag is set",
            "sudo: effective uid is not 0",
            "sudo must be owned by uid 0",
            "sudo: Operation not permitted",
        ],
    ),
    (
        CHROMIUM,
        &[
            "No usable sandbox!",
            "The setuid sandbox is not running as root",
            "Chromium sandboxing failed!",
            "sandbox initialization failed",
        ],
    ),
    (SEATBELT, &["sandbox_apply: Operation not permitted"]),
];

/// The advice, if `output` shows that one of them was started.
pub fn advice(output: &str) -> Option<&'static str> {
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let found = SIGNS.iter().find(|(_, signs)| shows(signs));
    found.map(|&(advice, _)| advice)
}
