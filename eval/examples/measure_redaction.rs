//! Measures both error rates of secret redaction.
//!
//! `measure_redaction misses FORMS` counts the forms whose secret survives. `measure_redaction changes` reads
//! file paths from standard input and prints each line that redaction changes. Totals go to standard error.

use std::{collections::HashSet, env, fs, io, time::Instant};

use afresh::internals::redact_secrets;

/// The secret that replaces each marker in a form. The tokens are synthetic.
const SECRETS: [(&str, [&str; 3]); 3] = [
    ("{PASSWORD}", ["Maple7Harbor", "k9#Vq2!xLm", "winter2031"]),
    ("{WORD}", ["bluegiraffe", "Thunderbird", "opensesame"]),
    (
        "{TOKEN}",
        [
            "q7ZxK2mVt9RbN4cWy8LdH3sFj6PgA5uE",
            "5d1c9e07b3a84f62c0e9d7b1a3f58c24",
            "Ux3-Jr8_Tn5WqB2yKd7Mh4Zc9Fv6Ls1Ge0Pa",
        ],
    ),
];

fn main() -> io::Result<()> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [command, path] if command == "misses" => count_misses(&fs::read_to_string(path)?),
        [command] if command == "changes" => count_changes(io::stdin().lines().collect::<io::Result<_>>()?),
        _ => {
            return Err(io::Error::other(
                "usage: measure_redaction misses FORMS | measure_redaction changes < PATHS",
            ));
        }
    }
    Ok(())
}

/// `forms` has one form on each line, with `⏎` for a line break and `␛` for the escape character.
fn count_misses(forms: &str) {
    let (mut sample_count, mut miss_count) = (0, 0);
    for form in forms.lines() {
        let template = form.replace('⏎', "\n").replace('␛', "\x1b");
        for (marker, secrets) in SECRETS.iter().filter(|(marker, _)| form.contains(marker)) {
            for secret in secrets {
                let text = template.replace(marker, secret);
                let redacted = redact_secrets(&text);
                sample_count += 1;
                if redacted.contains(&secret[..6]) || redacted.contains(&secret[secret.len() - 6..]) {
                    miss_count += 1;
                    println!("{redacted:?}");
                }
            }
        }
    }
    eprintln!("{miss_count} of {sample_count} samples missed");
}

fn count_changes(paths: Vec<String>) {
    let (mut file_count, mut changed_file_count, mut changed_line_count) = (0, 0, 0);
    let (mut byte_count, mut seconds) = (0, 0.0);
    for path in paths {
        let Ok(text) = fs::read_to_string(&path) else { continue };
        let start = Instant::now();
        let redacted = redact_secrets(&text);
        seconds += start.elapsed().as_secs_f64();
        (file_count, byte_count) = (file_count + 1, byte_count + text.len());
        if redacted != text {
            let (old_lines, new_lines): (HashSet<_>, HashSet<_>) =
                (text.lines().collect(), redacted.lines().collect());
            let changed: Vec<_> = redacted.lines().filter(|line| !old_lines.contains(line)).collect();
            let mut originals = text.lines().filter(|line| !new_lines.contains(line));
            for line in &changed {
                println!("{path}\t{:?}\t{:?}", originals.next().unwrap_or_default().trim(), line.trim());
            }
            (changed_file_count, changed_line_count) =
                (changed_file_count + 1, changed_line_count + changed.len());
        }
    }
    let megabytes = byte_count as f64 / 1e6;
    eprintln!(
        "{changed_line_count} lines changed in {changed_file_count} of {file_count} files ({megabytes:.1} MB, {:.0} MB/s)",
        megabytes / seconds
    );
}
