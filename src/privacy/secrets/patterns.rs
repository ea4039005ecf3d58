//! Detects secrets by regular expression: private keys, prefixed tokens, URLs, headers and calls.
//!
//! Every command is a new process, so a rule's pattern is compiled only when a text contains one of its
//! keywords.

use std::{ops::Range, sync::OnceLock};

use regex::Regex;

use super::values::{
    is_identifier, is_label, is_opaque, is_password_like, is_placeholder, is_plain_words, is_words,
};
use crate::text::take_last_bytes;

struct SecretPattern {
    /// Lower-case substrings. Every match contains at least one of them.
    keywords: &'static [&'static str],
    /// A regular expression. The secret is the last capture group that participates in a match.
    pattern: &'static str,
    /// Validates a match, given the text before the secret and the secret.
    confirm: fn(&str, &str) -> bool,
    compiled: OnceLock<Regex>,
}

impl SecretPattern {
    const fn new(
        keywords: &'static [&'static str],
        pattern: &'static str,
        confirm: fn(&str, &str) -> bool,
    ) -> Self {
        Self { keywords, pattern, confirm, compiled: OnceLock::new() }
    }

    fn find_secrets(&self, text: &str, secrets: &mut Vec<Range<usize>>) {
        let pattern = self.compiled.get_or_init(|| Regex::new(self.pattern).expect("a valid pattern"));
        let mut from = 0;
        while let Some(secret) =
            pattern.captures_at(text, from).and_then(|groups| groups.iter().flatten().last())
        {
            from = secret.end();
            if (self.confirm)(&text[..secret.start()], secret.as_str()) {
                secrets.push(secret.range());
            }
        }
    }
}

#[rustfmt::skip]
static RULES: [SecretPattern; 24] = [
    // A truncated key extends to its last line of key data. Each line may follow a line number or a diff
    // marker.
    SecretPattern::new(
        &["private key"],
        r"(?x) ( -----BEGIN\ [A-Z0-9\ ]*PRIVATE\ KEY(?:\ BLOCK)?-----
            (?: (?:[^-]|-[^-])* -?-----END\ [A-Z0-9\ ]*PRIVATE\ KEY(?:\ BLOCK)?-----
              | (?: (?: (?:[\r\n]|\\+[nr]) [\ \t]* (?:[A-Za-z0-9_./:-]*[0-9]\ ?(?:[→\t:|-]|\\t))? [\ \t+>\#-]* )+
                    (?: (?:Proc-Type|DEK-Info):\ [A-Za-z0-9,-]+ | [A-Za-z0-9+/=]{16,} | [A-Za-z0-9+/]+=+ )
                  | [\r\n] | \\[nr] | \ ?[A-Za-z0-9+/=]{8,} )* ) )",
        // The source code of a key parser contains the delimiters without a key body.
        |_, key| key.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/').any(|run| run.len() >= 32 || is_opaque(run)),
    ),
    // Common token prefixes. Unlike the provider detectors, this also matches a truncated token.
    SecretPattern::new(
        &["sk-", "k_live_", "k_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "gldt-", "glptt-", "atatt3",
          "xox", "xapp-", "akia", "aiza", "ya29.", "gocspx-", "hf_", "npm_", "pypi-", "gsk_", "xai-", "pplx-", "sg.",
          "shpat_", "shpss_", "dop_v1_", "dckr_pat_", "hvs.", "age-secret-key-", "eyj", "hooks.slack.com", "asia"],
        r"(?x-u) (?: \b | \\[nrt] ) (
            ATATT3[\w=-]{40,} | (?:sk|glpat|glrt|gldt|glptt|xai|pplx|GOCSPX)-[\w-]{20,} | pypi-AgE[\w-]{20,} | (?:xox[abeprs]|xapp)-[\w-]{10,}
          | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|hf|npm|gsk|shpat|shpss|dop_v1)_[A-Za-z0-9]{16,}
          | (?:github|dckr)_pat_[\w-]{20,} | A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{30,} | (?:ya29|hvs)\.[\w-]{20,}
          | SG\.[\w-]{16,}\.[\w-]{16,} | AGE-SECRET-KEY-1[A-Z0-9]{40,} | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*
          | hooks\.slack\.com/services/[\w/]{20,} )",
        |_, token| !is_plain_words(token) && !is_placeholder(token),
    ),
    // An afresh API key. It is a separate rule because tool and metric names also contain its keyword.
    SecretPattern::new(&["afresh_"], r"(?-u)(afresh_[0-9a-z]{32})\b", |_, _| true),
    SecretPattern::new(&["://"], r#"://[^\s:/@"'?\[]*:([^\s/"']+|[^\s/"'\d][^\s"'@]{1,64})@"#, |_, password| {
        // In `host:8080?to=a@b` the colon precedes a port.
        let after_port = password.trim_start_matches(|c: char| c.is_ascii_digit());
        is_literal(password) && !(after_port.starts_with(['?', '#', ',', ';', '\\']) && after_port.contains(['=', '\\', ',']))
    }),
    // A token in place of a URL's user.
    SecretPattern::new(&["://"], r"(?-u)://([\w.~%+=-]{16,})(?::|:x-oauth-basic|:\[redacted\])?@", |_, user| is_opaque(user)),
    // Data source names without a scheme: Go's MySQL driver, and Oracle's JDBC driver and clients.
    SecretPattern::new(&["@tcp(", "@unix("], r#"(?-u:\w):([^\s:"'`]+)@(?:tcp|unix)\("#, |_, password| is_literal(password)),
    SecretPattern::new(
        &["jdbc:oracle:", "sqlplus ", "expdp ", "impdp "],
        r#"(?:jdbc:oracle:[a-z]+:|(?:sqlplus|expdp|impdp) (?:-[A-Za-z] )*)(?-u:\w)+/([^\s@"'\\]+)"#,
        |_, password| is_literal(password),
    ),
    // A line of `.pgpass`, and an entry of `.netrc`.
    SecretPattern::new(&[":5432:"], r#":5432:(?-u:[\w*-])+:(?-u:[\w*.-])+:([^\s"'\\]{4,})"#, |_, password| is_literal(password)),
    SecretPattern::new(
        &["machine "],
        r#"(?x) machine\ [!-~]+ (?:[\ \t\r\n]|\\[nt])+ login\ [!-~]+? (?:[\ \t\r\n]|\\[nt])+ password\ ([^\s"'\\]+)"#,
        |_, password| is_literal(password),
    ),
    // A password on the standard input of a program that reads one.
    SecretPattern::new(
        &["-stdin", "--with-token", "sudo -s", "kinit"],
        r#"(?x) (?:echo|printf) (?:\ -n|\ \\?["']%s\\?["'])? \ (?:\\?["'])? ([^\s"'\\|]+) (?:\\?["'])? \ *\|
           [^|;\n]*? (?:-stdin|--with-token|sudo\ -S|kinit)"#,
        |_, password| is_literal(password),
    ),
    // Programs and directives that take a password as a positional argument.
    SecretPattern::new(
        &["chpasswd"],
        r#"echo (?:\\?["'])?(?-u:[\w.-])+:([^\s"'\\|]+)(?:\\?["'])? *\| *(?:sudo )?chpasswd"#,
        |_, password| is_literal(password),
    ),
    SecretPattern::new(
        &["htpasswd -", "rabbitmqctl ", "requirepass ", "masterauth ", "convertto-securestring ", " pass:", "net user "],
        r#"(?x) (?: htpasswd\ -[a-zA-Z]*(?:n[a-zA-Z]*b|b[a-zA-Z]*n)[a-zA-Z]*\ [!-~]+\ | htpasswd\ -[cBms]*b[cBms]*\ [!-~]+\ [!-~]+\ 
             | rabbitmqctl\ (?:add_user|change_password)\ [!-~]+\ | (?:(?m:^)|\\n|["']|--|SET\ )(?:requirepass|masterauth)\ 
             | ConvertTo-SecureString\ (?:-String\ )? | -pass(?:in|out|word)?\ pass: | net\ user\ [!-~]+\ )
           (?:\\?["'])? ([^\s"'\\/-][^\s"'\\]{3,})"#,
        |_, password| is_literal(password),
    ),
    // The last argument of a call that takes a user name and a password.
    SecretPattern::new(
        &["auth(", "auth=(", "auth = (", "login(", "credential(", "credentials(", "getconnection(", "authenticate(", "authentication("],
        r#"(?x) (?i-u: auth\ ?=\ ? | (?:basic|digest|ntlm|proxy)_?auth | login | credentials? | getconnection | authenticate | authentication ) \(
           (?: [^(),\n]{1,120} ,\ * ){1,2} \\?["'] ([^"'\\\s]{4,}) \\?["'] \ *\)"#,
        |_, password| is_literal(password) && (is_password_like(password) || !is_identifier(password)),
    ),
    SecretPattern::new(
        &["_connect(", "new mysqli(", "new pdo("],
        r#"(?:mysqli?_connect|new mysqli|new PDO)\((?:[^(),\n]{1,120}, *){2}\\?["']([^"'\\\s]{4,})"#,
        |_, password| is_literal(password),
    ),
    // Browser automation that types into a password field.
    SecretPattern::new(
        &[".fill(", ".type(", "send_keys(", "sendkeys(", "fill_in "],
        r#"(?x) (?: (?:\.fill\(|\.type\(|fill_in\ ) [^,()\n]{0,60} (?i-u:passw) [^,()\n]{0,40} ,\ * (?:with:\ )?
             | (?i-u:passw) [^,;.\n]{0,40} \. (?:fill|type|send_keys|sendKeys) \( )
           \\?["'] ([^"'\\\n]{4,}) \\?["']"#,
        |_, password| is_literal(password),
    ),
    // A private key or a Docker configuration in base64. The alternatives are `PRIVATE KEY` at its three
    // alignments.
    SecretPattern::new(
        &["ls0tls1crudjti", "eyjhdxrocyi6"],
        r"(?-u)((?:LS0tLS1CRUdJTi[A-Za-z0-9+/]{0,20}(?:UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW)|eyJhdXRocyI6)[A-Za-z0-9+/]{20,}=*)",
        |_, _| true,
    ),
    // A token as a positional argument.
    SecretPattern::new(
        &["vault login ", "secret set "],
        r#"(?:vault login|secret set [!-~]+ (?:--body|-b)) (?:\\?["'])?([^\s"'\\]{6,})"#,
        |_, token| is_password_like(token) && !token.starts_with('-'),
    ),
    // A webhook URL whose path is its credential.
    SecretPattern::new(&["/api/webhooks/"], r"(?-u)/api/webhooks/\d+/([\w-]{32,})", |_, token| is_opaque(token)),
    // The signature of a signed URL, which grants access.
    SecretPattern::new(&["&sig=", "?sig=", "-signature="], r"(?i-u)[?&](?:sig|x-(?:amz|goog)-signature)=([\w%+/=-]{16,})", |_, signature| is_opaque(signature)),
    SecretPattern::new(
        &["identified "],
        r#"(?i-u:identified (?:with \w+ )?by) \\?["']([^"'\\\n]{4,})\\?["']"#,
        |before, password| {
            let statement = take_last_bytes(before, 120).to_ascii_lowercase();
            ["user ", "grant "].iter().any(|word| statement.contains(word)) && is_literal(password)
        },
    ),
    SecretPattern::new(
        &["cookie:", "cookie\"", "cookie'", "cookie\\"],
        r#"(?x) (?i-u:cookie) (?: :\ ?(?:\\*["'])? | \\*["']\]?\ *(?:[:,]|=>?)\ *\\*["'] )
           ([!\#-&(-<>-~]{1,64}=[^\r\n"'\\]{8,})"#,
        |_, cookies| !is_placeholder(cookies),
    ),
    SecretPattern::new(
        &["authorization"],
        r#"(?i-u)authorization(?:\\*["']\]?)?\s*(?:[:,]|=>?)\s*(?:\\*["'])?(?:basic|token|bearer|api-?key) +([\w.~+/-]{8,}=*)"#,
        |_, token| !is_words(token) && is_literal(token),
    ),
    // With another scheme or with none, the value may be prose or a reference number, so the check is
    // stricter.
    SecretPattern::new(
        &["authorization"],
        r#"(?i-u)authorization(?:\\*["']\]?)?\s*(?::|=>?)\s*(?:\\*["'])?(?:[a-z-]{2,15} +)?([\w.~+/:-]{16,}=*)"#,
        |_, token| is_opaque(token) && !is_reference_number(token),
    ),
    SecretPattern::new(&["bearer "], r"(?i-u)(?:\b|\\[nrt])bearer +([\w.~+/-]{8,}=*)", |_, token| !is_plain_words(token) && !is_identifier(token.trim_end_matches('=')) && is_literal(token)),
];

/// Appends the range of each secret in `text` that a rule matches to `secrets`.
pub(super) fn find_matches(text: &str, lowercase: &str, secrets: &mut Vec<Range<usize>>) {
    for rule in RULES.iter().filter(|rule| rule.keywords.iter().any(|keyword| lowercase.contains(keyword))) {
        rule.find_secrets(text, secrets);
    }
}

/// Returns true if `value` has the form of a business reference such as `PA-2026A00123456`: an uppercase
/// prefix, a hyphen, and a short serial number with at most two letters.
fn is_reference_number(value: &str) -> bool {
    value.split_once('-').is_some_and(|(prefix, serial)| {
        (2..=5).contains(&prefix.len())
            && prefix.bytes().all(|byte| byte.is_ascii_uppercase())
            && serial.len() <= 14
            && serial.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | b'-'))
            && serial.bytes().filter(u8::is_ascii_uppercase).count() <= 2
    })
}

/// Returns true unless `value` is a placeholder or a label such as `password`.
fn is_literal(value: &str) -> bool {
    !is_placeholder(value) && !is_label(value)
}
