//! Lists of file names, as the table of stacks has them.

use serde::Deserialize;

use crate::text::file_name;

/// Each is a file's name with at most one `*`, the end of a path such as `.cargo/config`, or the
/// name of a folder and a `/`, which stands for all that is in it.
#[derive(Debug, Default, Deserialize)]
pub struct Names(Vec<String>);

impl Names {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// `path` is in git's spelling.
    pub fn matches(&self, path: &str) -> bool {
        self.iter().any(|name| Self::fits(name, path))
    }

    /// Whether `path` or a folder above it has one of the names.
    pub fn cover(&self, path: &str) -> bool {
        path.split('/').any(|part| self.matches(part))
    }

    pub fn fits(name: &str, path: &str) -> bool {
        if let Some(folder) = name.strip_suffix('/') {
            return path.rsplit('/').skip(1).any(|part| part == folder);
        }
        match name.split_once('*') {
            Some((start, end)) => {
                (file_name(path).strip_prefix(start)).is_some_and(|rest| rest.ends_with(end))
            }
            None => (path.strip_suffix(name)).is_some_and(|it| it.is_empty() || it.ends_with('/')),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_fits_only_whole_parts_of_a_path() {
        for (name, fitting, other) in [
            ("go.mod", "api/go.mod", "cargo.mod"),
            ("*.sln", "src/App.sln", "App.sln/notes"),
            ("vitest.*", "web/vitest.config.ts", "my-vitest.ts"),
            (".cargo/config", "a/.cargo/config", "my.cargo/config"),
            ("testdata/", "a/testdata/b/c", "a/testdata"),
        ] {
            assert!(Names::fits(name, fitting), "{name}");
            assert!(!Names::fits(name, other), "{name}");
        }
    }
}
