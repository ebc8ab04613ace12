use super::*;
use crate::secrets::Secrets;

/// What a log makes of `line`, once a file with this name and text is copied.
fn hidden(name: &str, text: impl AsRef<[u8]>, line: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs_err::write(folder.path().join(name), text).unwrap();
    let mut secrets = Secrets::default();
    secrets.add_files([CopiedFile::new(folder.path(), Path::new(name))]);
    secrets.hide(line)
}

#[test]
fn a_value_is_found_however_it_is_written() {
    for (name, text) in [
        (".env", "API_KEY=VALUE"),
        (".env", "PAYMENTS=VALUE"),
        (".env", "SENTRY_DSN=https://VALUE@example.com/1"),
        (".env", "\u{feff}API_KEY=VALUE\r\nPORT=1\r\n"),
        (".env", "export API_KEY = 'VALUE' # ours\n"),
        (".env", "API_KEY=\"VALUE\"\n"),
        (".env", "API_KEY=VALUE # see: the wiki\n"),
        (".env", "NAME=it's\n# OLD_TOKEN=VALUE\n"),
        (".env", "SIGNING_KEY=\"first line\nVALUE\n\"\n"),
        (".env", "SIGNING_KEY=\"first line\\nVALUE\"\n"),
        (".env", "DATABASE_URL=postgres://me:VALUE@db/app\n"),
        (".env", "FEED_URL=https://example.com/?a=b&token=VALUE\n"),
        (".env", "DB=Server=db;User=me;Password=VALUE;\n"),
        (".env", "ACCOUNT='{\"client_secret\": \"VALUE\"}'\n"),
        (".env", "AUTHORIZATION=Bearer VALUE\n"),
        ("local.json", r#"{"pay":{"apiKey":"VALUE","port":1}}"#),
        ("local.json", "{\n// ours\n\"token\": \"VALUE\",\n}"),
        ("local.json", r#"{"secrets": {"bank": "VALUE"}}"#),
        ("local.yml", "db:\n  password: VALUE # ours\n"),
        ("local.yml", "tokens:\n  - VALUE\n"),
        ("local.yml", "secret: >\n  VALUE\n"),
        ("local.yml", "<% if a %>\npassword: VALUE\n: : [\n"),
        ("local.toml", "[db]\npassword = \"VALUE\"\n"),
        ("local.py", "SECRET_KEY: str = 'VALUE'\n"),
        ("local.php", "<?php return [\n'password' => 'VALUE',\n];"),
        (".npmrc", "//localhost:4873/:_authToken=VALUE\n"),
        (".netrc", "machine a login b password VALUE\n"),
        (".pgpass", "db:5432:app:me:VALUE\n"),
        (
            "remotes",
            "https://me:VALUE@example.com\nhttps://a.example\n",
        ),
        ("master.key", "VALUE\n"),
        ("licence", "VALUE"),
    ] {
        let value = "planted-1234567890";
        let shown = hidden(name, text.replace("VALUE", value), value);
        assert!(shown.starts_with('[') && shown.ends_with(']'), "{text}");
    }
}

#[test]
fn a_value_is_hidden_in_other_spellings_and_under_any_name_if_it_is_random() {
    let text = "DB_URL=mysql://me:pl%40nted%2Fword@db/app\nBANK=q7Zp2LmX9vRt4KwB\n\
        HOOK=https://example.com/in/h3Jd8sKq1Wm5Ny7c\nPIN_SECRET=83749201\n";
    let line = "pl@nted/word q7Zp2LmX9vRt4KwB cTdacDJMbVg5dlJ0NEt3 h3Jd8sKq1Wm5Ny7c 83749201";
    let shown = "[DB_URL] [BANK] [BANK] [HOOK] [PIN_SECRET]";
    assert_eq!(hidden(".env", text, line), shown);
    let wide = format!("\u{feff}{text}");
    let wide: Vec<_> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(hidden(".env", wide, line), shown);
}

#[test]
fn ordinary_settings_are_no_secrets() {
    let dotenv = "PORT=3000\nNODE_ENV=development\nHOST=localhost\nREGION=eu-central-1\n\
        NEXTAUTH_URL=http://localhost:3000\nAUTH_PROVIDER=keycloak\nTOKEN_TTL=86400000\n\
        DATABASE_URL=postgres://postgres:postgres@localhost:5432/shop_development\n\
        DB_PASSWORD=password123\nSECRET_KEY=changeme\nAPI_KEY=your-api-key-here\n\
        JWT_SECRET=dev-secret\nOTHER_KEY=${API_KEY}\nSTRIPE_KEY=sk_test_xxxxxxxx\n\
        NEXT_PUBLIC_MAP_KEY=q7Zp2LmX9vRt4KwB\nMODEL=claude-sonnet-4-5-20250929\n\
        TLS_KEY=certs/server.pem\nREGISTRY=http://localhost:4873/packages/@shop\n\
        CACHE_KEY_PREFIX=shop_cache\nMAIL=orders@shop.example\nEMPTY_TOKEN=\n";
    for (name, text) in [
        (".env", dotenv),
        (".nvmrc", "lts/hydrogen\n"),
        (".python-version", "shop-venv-3.12.10\n"),
        (
            "local.js",
            "export default {\n apiKey: process.env.API_KEY,\n}",
        ),
        (
            "local.json",
            r#"{"auth": {"site": "shop-front"}, "key": "cart.title"}"#,
        ),
    ] {
        assert_eq!(hidden(name, text, text), text);
    }
}

#[test]
fn a_changed_file_adds_its_new_value_and_the_old_one_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (file, mut secrets) = (folder.path().join(".env"), Secrets::default());
    fs_err::write(&file, "TOKEN=planted-first").unwrap();
    secrets.add_files([CopiedFile::new(folder.path(), Path::new(".env"))]);
    fs_err::write(&file, "TOKEN=planted-second").unwrap();
    secrets.refresh();
    let shown = secrets.hide("planted-first planted-second");
    assert_eq!(shown, "[TOKEN] [TOKEN]");
}

proptest::proptest! {
    #[test]
    fn no_text_is_too_odd_to_read(text in "([a-cé \"'`=:#>@;\\\\\r\n]|KEY|://|: ){0,40}") {
        for name in [".env", "a.py", "a.yml"] {
            secrets_in(Path::new(name), &text);
        }
    }
}
