//! Cargo cannot see by itself that these folders are built into the binary.

fn main() {
    for folder in ["templates", "commands", "skills", "agents"] {
        if std::path::Path::new(folder).exists() {
            println!("cargo::rerun-if-changed={folder}");
        }
    }
}
