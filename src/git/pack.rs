//! Moves commits between two repositories that share no disk.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Git, Oid};

impl Git {
    /// All that `wanted` holds and `known` does not.
    pub fn pack<'a>(
        &self,
        wanted: impl IntoIterator<Item = &'a Oid>,
        known: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Vec<u8>> {
        let wanted = wanted.into_iter().map(|commit| format!("{commit}\n"));
        let known = known.into_iter().map(|commit| format!("^{commit}\n"));
        let call = self.call("pack-objects -q --revs --stdout");
        call.input(wanted.chain(known).collect::<String>()).bytes()
    }

    /// The newest tags in the history of `commit`, by their full names.
    pub fn latest_tags(&self, commit: &Oid, most: usize) -> Result<BTreeMap<String, Oid>> {
        let list = "for-each-ref --sort=-creatordate --format=%(objectname):%(refname)";
        let limits = [format!("--merged={commit}"), format!("--count={most}")];
        let printed = self.call(list).args(limits).arg("refs/tags").bytes()?;
        let printed = String::from_utf8_lossy(&printed);
        let tags = printed.lines().filter_map(|line| line.split_once(':'));
        tags.map(|(id, name)| Ok((name.into(), Oid::parse(id)?)))
            .collect()
    }

    pub fn unpack(&self, pack: Vec<u8>) -> Result<()> {
        self.call("index-pack --stdin").input(pack).run()
    }
}
