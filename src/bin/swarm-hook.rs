//! The agent's hook: hands the hook's input to the supervisor and prints the answer.
//!
//! It runs before every edit, so it links nothing but the standard library and decides nothing.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from) else {
        eprintln!("swarm-hook is run by swarm's workers. You are probably looking for `swarm`.");
        return ExitCode::FAILURE;
    };
    match relay(folder) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Not 2, which would block the agent. The same gate runs when its turn ends.
            eprintln!("swarm-hook: cannot reach the supervisor: {error}");
            ExitCode::FAILURE
        }
    }
}

fn relay(folder: PathBuf) -> io::Result<()> {
    // A socket's path holds about 100 bytes; a relative one always fits.
    std::env::set_current_dir(folder)?;
    let mut supervisor = UnixStream::connect("socket")?;
    supervisor.write_all(b"hook\n")?;
    io::copy(&mut io::stdin().lock(), &mut supervisor)?;
    supervisor.shutdown(Shutdown::Write)?;
    io::copy(&mut supervisor, &mut io::stdout().lock())?;
    Ok(())
}
