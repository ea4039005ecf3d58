//! Tests of secret redaction.

use super::*;

#[test]
fn redaction_preserves_surrounding_text() {
    let body = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8";
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----");
    for (around, secret) in [
        ("export OPENAI=§ now", format!("sk-proj-{body}")),
        (r#"{"log":"line\n§"}"#, format!("ghp_{body}")),
        ("id § ok", format!("AKIA{}", "IOSFODNN7EXAMPLE")),
        ("cookie §;", format!("eyJ{body}.eyJ{body}.{body}")),
        ("key:\n§\ndone", key),
        ("§ and then it was cut", format!("-----BEGIN PRIVATE KEY-----\n{body}")),
        ("postgres://app:§@db.example.com/x", "p@ss:word".into()),
        ("curl -s -u admin:§ localhost", "opensesame".into()),
        ("Authorization: Bearer §", body.into()),
        ("DB_PASSWORD=§ make", "swordfish".into()),
        (r#"{"client_secret": "§"}"#, "correct horse".into()),
        ("aws_secret_access_key = §", format!("{body}/x+y")),
        ("my password is §.", "hunter2!x".into()),
        ("login --token §", body.into()),
        ("paid by card § 12/28", "4111 1111 1111 1111".into()),
        ("order 7 was charged to §", "5555555555554444".into()),
        ("exp 2027 §", "4111 1111 1111 1111".into()),
        ("db:\n  password: §\n", "swordfish".into()),
        ("DB_PASSWORD=§ make", "Xk2(L&m9;Qz".into()),
        ("SECRET_KEY_BASE=§ STRIPE_KEY=§", body.into()),
        ("mysql -u root -p§ shop", "S3cr3tPw".into()),
        ("postgres://app:§@db", "ab/Cd9xQ2".into()),
        ("Cookie: §\n", format!("theme=dark; session={body}")),
        ("aws configure set aws_secret_access_key §", "Zq7hT2mv9Lk".into()),
        ("export PGPASS_STAGING=§", "Zq7hT2mv9Lk".into()),
        (r##"fill("#password", "§")"##, "Zq7hT2mv9Lk".into()),
        ("amex §", "3782-822463-10005".into()),
    ] {
        let clean = around.replace('§', REDACTED);
        assert_eq!(redact_secrets(&around.replace('§', &secret)), clean);
        assert_eq!(redact_secrets(&clean), clean);
    }
}

#[test]
fn answer_to_a_question_about_a_password_is_a_secret() {
    assert!(is_password_answer("What is your password?", "Zq7hT2mv9Lk\n"));
    assert!(!is_password_answer("Did you reset your password?", "yesterday"));
    assert!(!is_password_answer("What is your order number?", "Zq7hT2mv9Lk"));
}

#[test]
fn identifiers_and_code_are_unchanged() {
    for text in [
        "order number 4111111111111111, parcel 4111111111111112, order 112-4839201-5567123",
        "commit 3ea751c087f32b16e039a2233dd6eefecef325d5 at 1767225600000, score 0.4111111111111111",
        "sha256:759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        "uuid 5c0375b4-57a5-4f26-b12d-d022ee4e51b7, task-management-for-a-large-team-2026",
        "let token = lexer.next(); def login(password: str): connect(password=password)",
        "I forgot my password yesterday and the password is wrong",
        "API_KEY=${API_KEY} https://example.com:8080/a@b sk-learn-compatible-estimator",
        "kubectl get secret prod-db-credentials-v2; fix password src/auth/v2.py; EOS_TOKEN=50256",
        "orderId=4111111111111111 CACHE_KEY=3ea751c087f32b16e039 unexpected token: 3ea751c087f32b16e039",
        "class Login:\n    password: String\n",
        "SyntaxError: unexpected token utf8_bom; max_tokens=4096",
    ] {
        assert_eq!(redact_secrets(text), text);
    }
}

const TOKEN: &str = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6";
const HEX: &str = "9f86d081884c7d659a2feaa0c55ad015";

/// Returns `text` unchanged, and `text` embedded in a JSON string.
fn list_encodings(text: &str) -> [String; 2] {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
        .replace('\t', r"\t")
        .replace('\x1b', r"\u001b");
    [text.to_owned(), format!(r#"{{"content": "{escaped}"}}"#)]
}

/// Asserts that redaction replaces `secret`, inserted at each `§` of `texts`, and nothing else.
#[track_caller]
fn assert_redacted(secret: &str, texts: &[&str]) {
    for text in texts {
        let clean = list_encodings(&text.replace('§', REDACTED));
        for (text, clean) in list_encodings(&text.replace('§', secret)).iter().zip(clean) {
            assert_eq!(redact_secrets(text), clean);
            assert_eq!(redact_secrets(&clean), clean);
        }
    }
}

#[track_caller]
fn assert_unchanged(texts: &[&str]) {
    for text in texts.iter().flat_map(|text| list_encodings(text)) {
        assert_eq!(redact_secrets(&text), text);
    }
}

#[test]
fn api_key_is_redacted_in_any_assignment() {
    assert_redacted(
        TOKEN,
        &[r#"OPENAI_KEY="§""#, "export MAILGUN_KEY='§'", "  STRIPE_KEY: §", r#"{"stripeKey": "§"}"#],
    );
    assert_redacted(&format!("base64:{TOKEN}="), &[r#"APP_KEY="§""#]);
    assert_redacted(&HEX.repeat(2), &["SECRET_KEY_BASE: §"]);
    assert_redacted(HEX, &[r#"os.environ["API_KEY"] = "§""#, "Ocp-Apim-Subscription-Key: §"]);
    assert_redacted(&TOKEN.repeat(40), &[r#"api_key = "§" # long"#, "APP_KEY=§ make", "<secret>§</secret>"]);
}

#[test]
fn yaml_secret_is_redacted_after_any_line_prefix() {
    assert_redacted("supersecretvalue", &["JWT_SECRET: §"]);
    assert_redacted(
        "swordfish",
        &[
            "POSTGRES_PASSWORD: § # dev",
            "     2→  POSTGRES_PASSWORD: §",
            "     2\t  password: §\n     3\t",
            "+  password: §",
            "-password: §",
            "config.yml:3:  password: §",
            "config.yml-3-  password: §",
            "db_1  | password: §",
            "db:\n  password: §\n  port: 1",
            "db:\npassword: §\n",
            "[db]\npassword = §\n",
        ],
    );
}

#[test]
fn password_is_redacted_in_any_syntax() {
    for password in ["Tr0ub4dor", "swordfish"] {
        assert_redacted(
            password,
            &[
                "'password' => '§',",
                "define('DB_PASSWORD', '§');",
                r#"os.getenv("DB_PASSWORD", "§")"#,
                "<password>§</password>",
                "CREATE USER app WITH PASSWORD '§';",
                "CREATE USER app IDENTIFIED BY '§';",
                "Server=db;Pwd=§;Port=1",
                "auth: { user: 'bo', pass: '§' }",
                r#"password: str = "§""#,
                r#"{"name": "DB_PASSWORD", "value": "§"}"#,
                "curl https://x.example \\\n  -H 'A: b' \\\n  -u admin:§\nls",
                "mysql -h db \\\n  -p§",
            ],
        );
    }
    assert_redacted("Tr0ub4dor", &["Pwd=§;", "- name: DB_PASSWORD\n  value: §", "/login?password=§&next=1"]);
    for password in ["Summer(2026)x", "Tr0ub&4dor", "correct.horse"] {
        assert_redacted(password, &["password: §", "password=§ make", "DB_PASSWORD=§"]);
    }
    assert_redacted(
        "Tr0ub4dor",
        &["sshpass -p § ssh h", "docker login -u bo -p § hub", "redis-cli -h db -a § ping"],
    );
    assert_redacted(">x7]Qz9", &["DB_PASSWORD=§ make"]);
    assert_redacted("/k7+Qz#9", &["API_KEY=§ make", "password=§ make"]);
    assert_redacted("Tr0ub4dor&3", &["Server=db;Password=§;Port=1"]);
    assert_redacted("my.secret.key", &["JWT_SECRET=§", "JWT_SECRET: §"]);
    assert_redacted(&"correct horse ".repeat(50), &[r#"passphrase = "§";"#]);
    assert_redacted("it's a s3cret.", &[r#"DB_PASSWORD="§""#, r#"{"password": "§"}"#]);
}

#[test]
fn token_is_redacted_in_headers_and_urls() {
    assert_redacted(TOKEN, &["https://x.example/c?sv=2022&sig=§&sp=r"]);
    assert_redacted(&format!("session={HEX}"), &[r#"{"Cookie": "§"}"#, "headers['Cookie'] = '§'"]);
    assert_redacted(
        TOKEN,
        &["Authorization: ApiKey §", "Authorization: SSWS §", r#"{"Authorization": "§"}"#, "Bearer §"],
    );
    assert_redacted(
        HEX,
        &["https://x.example/v1?key=§&q=1", "https://x.example/?q=1&key=§", "https://§@git.example/r.git"],
    );
}

#[test]
fn private_key_without_end_marker_is_redacted() {
    for (second, third) in
        [("     2→", "     3→"), ("  2\t", "  3\t"), ("+", "+"), ("id.pem:2:", "id.pem:3:"), ("  ", "  ")]
    {
        let key = format!("-----BEGIN PRIVATE KEY-----\n{second}{TOKEN}{TOKEN}\n{third}{TOKEN}");
        assert_redacted(&key, &["     1→§", "§ (cut)"]);
    }
}

#[test]
fn afresh_keys_are_redacted_and_tool_names_are_unchanged() {
    assert_redacted(&format!("afresh_{}", "0123456789abcdefghjkmnpqrstvwxyz"), &["use § here", "made:\n§"]);
    assert_unchanged(&["afresh_begin mcp__afresh__search afresh_proxy_bypasses_total"]);
}

#[test]
fn card_number_is_redacted_unless_context_names_another_kind() {
    for card in [
        "4111 1111 1111 1111",
        "4111111111111111",
        "4111\u{a0}1111\u{a0}1111\u{a0}1111",
        "4111  1111  1111  1111",
        "4111 - 1111 - 1111 - 1111",
        "3782 8224 6310 005",
    ] {
        assert_redacted(
            card,
            &[
                "§",
                "Card for this order: §",
                "card used for the order is §",
                "Please refund my order. § is the card",
                "Please refund my order. §",
                "run § as a credit card",
            ],
        );
    }
    assert_redacted("4111 1111 1111 1111", &["please run § again"]);
    assert_unchanged(&[
        "order 4111111111111111",
        "Order #4111111111111111 was paid by card",
        "Order ID: 4111-1111-1111-1111",
        "order no. 4111111111111111",
        r#"{"card": "visa", "order_id": 4111111111111111}"#,
        "run 4111111111111111",
        "tracking number 4111 1111 1111 1111",
        "3ea7c4111111111111111fe",
    ]);
}

#[test]
fn code_that_handles_secrets_is_unchanged() {
    assert_unchanged(&[
        r#"api_key=os.environ["OPENAI_API_KEY"],"#,
        r#"API_KEY=os.getenv("API_KEY")"#,
        "token = base64.b64encode(raw)",
        r#"print("Password: " + mask + " done")"#,
        r#"if (line.startsWith("password=")) { x = "abc" }"#,
        "password=settings.DB_PASSWORD",
        "SECRET_KEY=config.SECRET_KEY",
        "password = sha256(raw).hexdigest()",
        "password = form.password1.data",
        "    password: Option<String>",
        r#"fields = ("password", "username")"#,
        r#"STORAGE_KEY = "my-app-settings-v2""#,
        "usage: login <password> [host]",
        r#"tags = {"TOKEN": None}"#,
    ]);
}

#[test]
fn prose_and_other_commands_are_unchanged() {
    assert_unchanged(&[
        r#"{"password": "This field is required."}"#,
        "Bearer Authentication is required",
        "Forgot password: locked",
        "find /var/lib/mysql -type f -print",
        "docker run --name mysql -p3306:3306 mysql",
        "PWD=/home/bo2/shop",
        "ssh://git@host:22/r https://x.example/?key=PROJ-123",
        "Authorization: required for administrators",
        "key=3ea751c087f32b16e039 cache-key: Linux-3ea751c087f32b16e039",
        r#"{"pass": "failed"}"#,
    ]);
}

#[test]
fn redacting_twice_changes_nothing() {
    let pieces = "password|API_KEY|pwd|token|=|: | |\n|\\n|\\|\"|'|(|)|[|]|<|>|,|;|&|.|→|é|@|://| is |value|\
        order |4111 1111 1111 1111|hunter2|A1b2C3d4E5f6G7h8I9|mysql -p|curl -u a:|Cookie: |Bearer |[redacted]|%3D|\x1b[1m|&quot;|密码|_PROD| -p | to ";
    let pieces: Vec<&str> = pieces.split('|').collect();
    let mut state = 1_u64;
    for _ in 0..20_000 {
        let mut piece = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(state >> 33) as usize % pieces.len()]
        };
        let text: String = (0..12).map(|_| piece()).collect();
        let once = redact_secrets(&text);
        assert_eq!(redact_secrets(&once), once, "{text:?}");
    }
}

#[test]
fn reference_numbers_are_unchanged_and_field_like_password_is_redacted() {
    assert_unchanged(&[
        "Return authorization: RMA-2026A00123456",
        "first pass: v2.3.1",
        r#"{"order_key": "wc_order_A1b2C3d4E5f6G7h8"}"#,
        "routing_key=orders.created.eu1a2b3c",
    ]);
    assert_redacted("config.prod2024", &["DB_PASSWORD=§"]);
    assert_redacted("enter the dragon", &[r#"{"password": "§"}"#]);
}

#[test]
fn authorization_value_is_redacted_unless_it_is_a_reference_number() {
    assert_unchanged(&["Prior authorization: PA-2026A00123456", "Payment authorization: AUTH-2026B00123456"]);
    for token in [
        format!("RMA{TOKEN}"),
        format!("RMA-{TOKEN}"),
        "KEY-7F3A9C1E5B2D8A4C".to_owned(),
        "APP-83749A2018374B501928".to_owned(),
    ] {
        assert_redacted(&token, &["Authorization: §"]);
    }
}

const PASSWORD: &str = "Kettle4Moss";

#[test]
fn name_with_a_suffix_is_redacted_unless_the_suffix_is_a_property() {
    assert_redacted(
        "swordfish",
        &["SMTP_PASSWORD_STAGING=§", r#"{"newPassword2": "§"}"#, "a=1&passwordConfirm=§&b=2"],
    );
    assert_redacted(PASSWORD, &["DB_PASSWORD_ACME=§", "password_for_replica: §"]);
    assert_redacted(
        TOKEN,
        &["API_KEY_STRIPE=§", "GITHUB_TOKEN_CI: §", r#"{"SecretString": "§", "key": "§"}"#],
    );
    assert_unchanged(&[
        "PASSWORD_MAX_AGE=90days",
        "TOKEN_URL=https://x.example/oauth2",
        "secretName: db-v2-2031",
    ]);
}

#[test]
fn styled_or_encoded_secret_is_redacted_and_the_encoding_is_preserved() {
    assert_redacted(
        PASSWORD,
        &[
            "\x1b[36mpassword\x1b[0m=\x1b[1m§\x1b[0m done",
            "\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=§",
            "/go?to=postgres%3A%2F%2Fapp%3A§%40db",
            "{&quot;password&quot;: &quot;§&quot;}",
            "**Password**: `§`",
            "| Password | § |",
        ],
    );
    assert_eq!(redact_secrets("password=Ket\x1b[1mtle4\x1b[0mMoss"), "password=[redacted]");
}

#[test]
fn value_on_the_next_line_is_redacted() {
    assert_redacted(
        "swordfish",
        &[
            "db:\n  password: >-\n    §\n  port: 1",
            "db:\n  password:\n    §\n  port: 1",
            "+  password: |\n+    §\n+  port: 1",
            "const apiKey =\n  \"§\";",
        ],
    );
    assert_redacted("first line\n    second line", &["  secret: |\n    §\nnext: 1"]);
    assert_unchanged(&[
        "password:\n  type: string",
        "if not password:\n    raise",
        "  password:\n  username:\n",
    ]);
}

#[test]
fn password_in_a_command_a_call_or_a_data_source_name_is_redacted() {
    assert_redacted(
        PASSWORD,
        &[
            "ENV ADMIN_PASSWORD §",
            "root:§@unix(/run/mysql.sock)/shop",
            "jdbc:oracle:thin:scott/§@db:1521:orcl",
            "db:5432:shop:app:§",
            "printf '§' | helm registry login r.example --password-stdin",
            "mongodump --host db -u backup -p '§' --gzip",
            "ldapsearch -x -D cn=admin -w § uid=bo",
            "smbclient //nas/share -U bo%§",
            "anytool sync -u bo -p §",
            "keytool -list -storepass §",
            "htpasswd -bc users bo §",
            r#"subprocess.run(["sqlcmd", "-U", "sa", "-P", "§"])"#,
            r#"smtp.login("bo@example.com", "§")"#,
            r#"let password = String::from("§");"#,
            "gpg --passphrase § -d a.gpg",
            "Login(user=bo, password=§, remember=true)",
            "cy.get('#password').type('§')",
            r#"source.setPassword("§");"#,
        ],
    );
    assert_unchanged(&[
        "sshpass -e ssh -p 2222 host",
        "mysql -u root -p shop",
        "curl -s x.example && sort -u a:b",
        "mkdir -p build2",
    ]);
}

#[test]
fn password_stated_in_a_sentence_is_redacted_in_each_language() {
    assert_redacted(
        PASSWORD,
        &[
            "Your password has been changed to §.",
            "The password for bo@example.com is §",
            "Here is your temporary password:\n\n§\n\nRegards",
            "Das Kennwort lautet §, danke",
            "A minha senha é §",
            "Mot de passe : §",
            "Mijn wachtwoord is §",
            "Мой пароль §",
            "我的密码是§，无法登录",
            "パスワードは§です",
        ],
    );
    assert_redacted("4827", &["my PIN is §."]);
    assert_redacted("481", &["exp 04/31, CVV §"]);
    assert_unchanged(&[
        "The password is sha256 hashed",
        "The password reset link for order A123456 is on its way",
        "We sent the new password to bo2@example.com",
        "Das Passwort ist seit 3 Tagen gesperrt",
    ]);
}

#[test]
fn service_token_is_redacted_without_a_name() {
    for token in [format!("dapi{HEX}"), format!("lin_api_{TOKEN}Zq81Xw02"), format!("5512094837:AA{TOKEN}x")]
    {
        assert_redacted(&token, &["retry with § failed", "tokens\n§\n"]);
    }
    let padding = "0123456789abcdef0a1b ".repeat(8000);
    assert_eq!(
        redact_secrets(&format!("{padding}dapi{HEX} {padding}")),
        format!("{padding}{REDACTED} {padding}")
    );
}

#[test]
fn source_code_without_a_literal_secret_is_unchanged() {
    assert_unchanged(&[
        "--- PASS: TestParse2 (0.01s)\nPASS: suite/io2",
        r#""check-password": "~2.1.0","#,
        r#"export const CHANGE_PASSWORD = "user/CHANGE_PASSWORD";"#,
        r#"{"password": "Passwort", "forgotPassword": "Lost it?", "apiKey": "your-api-key"}"#,
        "save({\n  name,\n  password: digest\n})",
        "+    password: encryptedPassword",
        "private_key: Ed448PrivateKey | None",
        r#"if pem.startswith("-----BEGIN EC PRIVATE KEY-----"):"#,
        "n={id:a,password:b,level:9}",
        "openssl req -new -keyout server2",
        "connect(\n    user=user,\n    password=pw_input\n)",
        "UPDATE users SET password=@password, api_key=:key",
        "$db = connect(password: $password);",
        r#"type={isHidden ? "password" : "input"}"#,
        "postgres://user:password@localhost:5432/db http://localhost:3000?to=bo@example.com",
    ]);
}

#[test]
fn repetitive_input_takes_linear_time() {
    for unit in [
        "password: |\n ",
        "password is ",
        "key",
        "curl -u ",
        "mysql -p'",
        "echo a | x --stdin ",
        "login(a,",
        "%3D",
        "密码",
        "secret=\\",
    ] {
        let measure_seconds = |count: usize| {
            let (text, start) = (unit.repeat(count), std::time::Instant::now());
            redact_secrets(&text);
            start.elapsed().as_secs_f64()
        };
        let (short, long) = (measure_seconds(500), measure_seconds(16_000));
        assert!(
            long < 32.0 * 6.0 * short + 0.5,
            "{unit:?} took {short} s, and {long} s at 32 times the length"
        );
    }
}

#[test]
fn redactions_of_one_text_by_different_rules_have_the_same_source() {
    let source = format!("--- PASS: TestLogin2 (0.00s)\nDB_PASSWORD_PROD={PASSWORD}\nAPI_KEY={TOKEN}");
    let stored = source.replace("TestLogin2", REDACTED).replace(TOKEN, REDACTED);
    assert!(is_same_source(&stored, &redact_secrets(&source)));
    assert!(!is_same_source(&stored, &redact_secrets(&source.replace("0.00s", "0.01s"))));
    assert!(!is_same_source(&stored, &redact_secrets(&format!("{source} and more"))));
}
