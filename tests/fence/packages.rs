//! Real package managers add a package inside the fence, from registries of the test's own.

use std::path::Path;

use crate::own_network::*;
use crate::support::*;
use crate::{PLANTED, noting, project, seen_by_a_worker};

/// Publishes the npm package `tiny` at `address`.
fn publish_for_npm(sb: &Sandbox, address: &str) {
    let www = sb.at(sb.notes().join("www"));
    www.write(
        "package/package.json",
        r#"{ "name": "tiny", "version": "1.0.0" }"#,
    );
    www.write("package/index.js", "console.log('tiny for npm')");
    www.sh("tar czf tiny.tgz package");
    let dist = serde_json::json!({ "tarball": format!("{address}/tiny.tgz") });
    let version = serde_json::json!({ "name": "tiny", "version": "1.0.0", "dist": dist });
    let versions =
        serde_json::json!({ "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": version } });
    www.write("tiny", versions.to_string());
}

const ADD_FOR_NPM: &str = "cd $(mktemp -d); echo {} >package.json; npm install --no-audit tiny; node -e 'require(\"tiny\")'";

#[test]
fn npm_pip_and_cargo_reach_their_usual_registries() {
    in_own_network(|| {
        let sb = project("");
        let _servers = serve(&sb);
        publish_for_npm(&sb, "https://registry.npmjs.org");
        let www = sb.at(sb.notes().join("www"));
        let wheels = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/wheels");
        sb.set_env("TOOLS", wheels.parent().unwrap());
        www.sh("mkdir -p simple/iniconfig; cp $TOOLS/wheels/iniconfig-* simple/iniconfig/");
        www.write(
            "tiny-1.0.0/Cargo.toml",
            "[package]\nname = 'tiny'\nversion = '1.0.0'",
        );
        www.write("tiny-1.0.0/src/lib.rs", "");
        www.write(
            "config.json",
            r#"{ "dl": "https://static.crates.io/{crate}.crate" }"#,
        );
        www.sh(
            r#"tar czf tiny.crate tiny-1.0.0; mkdir -p ti/ny
            printf '{"name":"tiny","vers":"1.0.0","deps":[],"features":{},"cksum":"%.64s"}' "$(sha256sum tiny.crate)" >ti/ny/tiny"#,
        );
        let seen = seen_by_a_worker(
            &sb,
            &format!(
                "{ADD_FOR_NPM}
                PIP_CONFIG_FILE=/dev/null $TOOLS/python/bin/pip install --target site iniconfig
                cargo new -q app && cd app && cargo add tiny && cargo fetch"
            ),
        );
        assert_has(&seen, "tiny for npm");
        assert_has(&seen, "Successfully installed iniconfig");
        assert_has(&seen, "Downloaded tiny v1.0.0");
    });
}

#[test]
fn the_users_own_registry_is_open_and_only_setup_has_its_login() {
    in_own_network(|| {
        let sb = project("setup: sh setup.sh");
        let _servers = serve(&sb);
        publish_for_npm(&sb, "https://npm.corp.test");
        let settings =
            format!("registry=https://npm.corp.test/\n//npm.corp.test/:_authToken={PLANTED}\n");
        sb.write(sb.home().join(".npmrc"), settings);
        let script = format!("cat ~/.npmrc \"$(npm config get userconfig)\"; {ADD_FOR_NPM}");
        let setup = format!(". \"$NOTES/verbs.sh\"\n{}", noting("setup", "cat ~/.npmrc"));
        sb.commit(&[("setup.sh", &setup)]);
        let seen = seen_by_a_worker(&sb, &script);
        assert_has(&seen, "tiny for npm");
        assert_lacks(&seen, PLANTED);
        assert_has(&sb.noted("setup").concat(), PLANTED);
    });
}
