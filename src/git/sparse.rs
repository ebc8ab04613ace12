//! Sparse checkouts, which hold only some of a commit's files.

use anyhow::Result;

use super::{Git, Repo, escape_glob};

impl Git {
    /// If this checkout is sparse, has it hold these files and folders too. They need not exist.
    pub fn widen_sparse_checkout<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<()> {
        let patterns = Repo::open(self.dir())?.git_dir()?;
        let Ok(patterns) = fs_err::read(patterns.join("info/sparse-checkout")) else {
            return Ok(());
        };
        let is_on = |key| {
            let value = self.call("config --type=bool").arg(key).output()?.stdout;
            anyhow::Ok(value == b"true\n")
        };
        // `git sparse-checkout disable` leaves the patterns behind.
        if !is_on("core.sparseCheckout")? {
            return Ok(());
        }
        let patterns = String::from_utf8_lossy(&patterns);
        let lines = paths.filter(|path| !path.contains(char::is_control));
        let lines: String = match is_on("core.sparseCheckoutCone")? {
            // A cone takes only folders. A file that is named as one brings the files beside it.
            true => lines.map(|path| super::config_value(path) + "\n").collect(),
            false => lines
                .map(|path| format!("/{}", escape_glob(path)))
                .filter(|line| !patterns.lines().any(|old| old == line))
                .map(|line| line + "\n")
                .collect(),
        };
        let add = "sparse-checkout add --skip-checks --stdin";
        self.call(add).input(lines).run()
    }
}
