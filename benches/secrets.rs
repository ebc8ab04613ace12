//! Scans real code for keys and tokens, to count false alarms and to time the scan.
//!
//! `cargo bench --bench secrets -- FOLDER…` prints the place and the kind of each finding.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use swarm::secrets::Secrets;
use walkdir::WalkDir;

fn main() -> Result<()> {
    let (secrets, started) = (Secrets::default(), Instant::now());
    secrets.secret_in("Ask the users for their names.")?;
    println!("a commit message takes {:.1?}", started.elapsed());

    let scanner = secrets.scanner()?;
    let (mut files, mut flagged, mut size, mut took) = (0, 0, ByteSize(0), Duration::ZERO);
    let folders = std::env::args().skip(1).filter(|it| !it.starts_with('-'));
    for entry in folders.flat_map(WalkDir::new) {
        let entry = entry?;
        if !entry.file_type().is_file() || entry.metadata()?.len() > ByteSize::mib(10).0 {
            continue;
        }
        let (bytes, started) = (fs_err::read(entry.path())?, Instant::now());
        let findings = scanner.scan(&bytes)?;
        took += started.elapsed();
        (files, flagged) = (files + 1, flagged + usize::from(!findings.is_empty()));
        size += bytes.len() as u64;
        for finding in findings {
            let line = finding.line.unwrap_or_default();
            println!("{}:{line}: {}", entry.path().display(), finding.kind);
        }
    }
    println!("{flagged} of {files} files have a finding; {size} took {took:.1?}");
    Ok(())
}
