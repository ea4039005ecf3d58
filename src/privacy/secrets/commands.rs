//! Detects passwords passed to a program in a short flag. Long flags such as `--password` are handled as
//! names.

use std::ops::Range;

use super::{
    assignments::{get_quote, measure_quoted, measure_word},
    is_listed, strip_line_break,
    values::{is_label, is_password_like, is_placeholder},
};
use crate::text::truncate_bytes;

const MAX_QUOTED_BYTES: usize = 256;

/// The position of the password in a flag's argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PasswordPosition {
    /// Attached to the flag: `-pVALUE`.
    Attached,
    /// The whole argument, attached or not.
    Argument,
    /// After the user name and this separator.
    AfterUser(char),
}

/// Space-separated programs, their space-separated flags, and the position of the password.
#[rustfmt::skip]
const PASSWORD_FLAGS: [(&str, &str, PasswordPosition); 11] = [
    ("mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlsh mariadb mariadb-dump mariadb-admin 7z \
         7za rar unrar", "-p", PasswordPosition::Attached),
    ("sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell \
         rabbitmqadmin twine", "-p", PasswordPosition::Argument),
    ("sqlcmd bcp osql isql mosquitto_pub mosquitto_sub ipmitool zip unzip", "-P", PasswordPosition::Argument),
    ("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd", "-w", PasswordPosition::Argument),
    ("redis-cli valkey-cli redis-benchmark", "-a", PasswordPosition::Argument),
    ("openssl", "-k", PasswordPosition::Argument),
    ("ssh-keygen", "-N -P", PasswordPosition::Argument),
    ("curl", "-u -U --user --proxy-user", PasswordPosition::AfterUser(':')),
    ("http https xh", "-a --auth", PasswordPosition::AfterUser(':')),
    ("smbclient rpcclient", "-U --user", PasswordPosition::AfterUser('%')),
    ("lftp", "-u", PasswordPosition::AfterUser(',')),
];

/// The state of the command that is being scanned.
#[derive(Default)]
struct CommandState {
    /// The flags and the password position of the last program that was named.
    flags: Option<(&'static str, PasswordPosition)>,
    has_user_flag: bool,
    open_quote: Option<char>,
}

/// Appends the range of each password in a command line of `text` to `secrets`, in one pass over its words.
pub(super) fn find_password_arguments(text: &str, secrets: &mut Vec<Range<usize>>) {
    let starts_flag = |offset: usize| {
        text[..offset].ends_with([' ', '\t', '\n', '"', '\''])
            && text[offset + 1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '-')
    };
    if !text.match_indices('-').any(|(offset, _)| starts_flag(offset)) {
        return;
    }
    let (mut state, mut rest) = (CommandState::default(), text);
    // The words since the last flag. They are looked up as programs only when a flag follows.
    let mut pending_words = Vec::new();
    while let Some(next) = rest.chars().next() {
        let continuation = rest.strip_prefix("\\\\").or_else(|| rest.strip_prefix(['\\', '^', '`']));
        let (length, line_end) = (measure_word(rest), strip_line_break(rest));
        let mut ends_command = false;
        if let Some(following) = continuation.and_then(strip_line_break) {
            rest = following;
        } else if let Some(following) = line_end {
            (rest, ends_command) = (following, true);
        } else if length == 0 {
            if matches!(next, '"' | '\'') && (state.flags.is_some() || state.has_user_flag) {
                state.open_quote =
                    if state.open_quote == Some(next) { None } else { state.open_quote.or(Some(next)) };
            }
            rest = &rest[if rest.starts_with("\\t") { 2 } else { next.len_utf8() }..];
        } else {
            let word = &rest[..length];
            if word.starts_with('-') {
                pending_words.drain(..).for_each(|word| state.update_program(word));
                let offset = text.len() - rest.len();
                secrets.extend(
                    state.find_password(word, rest).map(|range| offset + range.start..offset + range.end),
                );
                state.has_user_flag |= matches!(word, "-u" | "-U" | "--user" | "--username");
            } else if state.open_quote.is_none() {
                pending_words.push(word);
            }
            (rest, ends_command) = (&rest[length..], word.ends_with(['|', ';']) || word.ends_with("&&"));
        }
        if ends_command && state.open_quote.is_none() {
            state = CommandState::default();
            pending_words.clear();
        }
    }
}

impl CommandState {
    fn update_program(&mut self, word: &str) {
        let program = word.rsplit(['/', '(', '`', '=']).next().unwrap_or(word).trim_end_matches(".exe");
        if let Some(&(_, flags, position)) =
            PASSWORD_FLAGS.iter().find(|(programs, ..)| is_listed(programs, program))
        {
            // A program's name may also be an argument of the current one, as in `mysql -u login`.
            self.flags = self.flags.filter(|_| self.has_user_flag).or(Some((flags, position)));
        } else if is_listed("ssh scp sftp rsync docker", program) {
            self.flags = None;
        }
    }

    /// Returns the range of the password in `text`, which starts with the flag `word`.
    fn find_password(&self, word: &str, text: &str) -> Option<Range<usize>> {
        // Any program that takes `-u USER` is likely to take `-p PASSWORD`.
        let fallback = self.has_user_flag.then_some(("-p -P", PasswordPosition::Argument));
        let (flags, position) = self.flags.or(fallback)?;
        let is_named = |flag: &&str| {
            // The options of `openssl` are words after one dash, such as `-keyout`.
            word.strip_prefix(flag).is_some_and(|rest| {
                flag.len() == 2 && **flag != *"-k" || rest.is_empty() || rest.starts_with('=')
            })
        };
        // `curl -sSu` ends a group of short flags.
        let ends_group = position == PasswordPosition::AfterUser(':')
            && word.len() <= 7
            && word.ends_with('u')
            && word[1..].bytes().all(|b| b.is_ascii_alphabetic());
        let flag = flags.split(' ').find(is_named).or(ends_group.then_some(word))?;
        let mut argument = &text[flag.len()..];
        if position != PasswordPosition::Attached {
            // An argument list in source code separates the flag from its value with `", "`.
            argument = ["\", ", "', ", "\\\", "]
                .iter()
                .find_map(|gap| argument.strip_prefix(gap))
                .unwrap_or(argument);
            argument = argument.trim_start_matches([' ', '=']);
        }
        let quote = get_quote(argument).unwrap_or_default();
        argument = &argument[quote.len()..];
        let value = match quote {
            "" => argument[..measure_word(truncate_bytes(argument, MAX_QUOTED_BYTES))]
                .trim_end_matches([';', '`', ',']),
            _ if argument.starts_with([' ', ',', ')', ']', '}']) => return None,
            _ => &argument[..measure_quoted(truncate_bytes(argument, MAX_QUOTED_BYTES), quote)?],
        };
        let password = match position {
            PasswordPosition::AfterUser(separator) if !value.starts_with('+') => {
                value.split_once(separator)?.1
            }
            PasswordPosition::AfterUser(_) => return None,
            _ => value,
        };
        let is_secret = match self.flags {
            Some(_) => !is_placeholder(password) && !is_label(password) && !is_other_option(password),
            None => {
                word == flag
                    && is_password_like(password)
                    && !is_other_option(password)
                    && password.contains(char::is_uppercase)
            }
        };
        let end = text.len() - argument.len() + value.len();
        is_secret.then(|| end - password.len()..end)
    }
}

/// Returns true if `value` belongs to another option: `find`'s `-print`, a port mapping, or the next flag.
fn is_other_option(value: &str) -> bool {
    let ports = value.trim_end_matches("/tcp").trim_end_matches("/udp");
    let is_port = (ports.contains(':') || ports.len() <= 5)
        && ports.bytes().all(|b| b.is_ascii_digit() || b":.-".contains(&b));
    is_port
        || value.starts_with(['-', '|', '>'])
        || is_listed(
            "rint rint0 rintf rune ath erm rotocol assword r v",
            value.trim_end_matches([')', '.', '|']),
        )
}
