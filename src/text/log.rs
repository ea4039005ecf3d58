//! Classifies single log lines, and detects their prefixes and volatile values.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use regex::{Captures, Regex};

use super::{compile_regex, truncate_bytes};

/// The minimum number of lines with the same first words that count as repeated output.
const MIN_REPEATED_LINES: usize = 5;
/// The number of leading bytes of a line that are searched for keywords.
const MAX_SEARCHED_BYTES: usize = 500;

/// Matches the timestamp or step number that CI services, container builders and loggers put before each
/// line.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x-u) ^(?:
            (?u:[^\t]+\t[^\t]+\t\x{feff}?)?
            \[? (?: \d{4}[-/]\d\d[-/]\d\d[T\ ] | [A-Z][a-z]{2}\ +\d\d?\ )?
            \d\d:\d\d:\d\d (?:[.,]\d+)? (?:Z|[+-]\d\d:?\d\d)? \]? :? (?:\ |$)
          | \#\d+\ \d+\.\d+ (?:\ |$)
          | \[\ *\d+\.\d+\]\ )",
    )
});

/// Matches the formats in which compilers, interpreters, test runners and loggers report an error.
pub(super) static ERROR_FORMAT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r#"(?x-u)
          (?:^|[\s\[(":]) (?i:error|fatal|panic|exception|critical|fehler|erreur|errore|erro)
            (?: \s?:\s*[!-~] | \[\w+\] | \]\s*[!-~] | \ [A-Z]{1,4}-?\d{3,} | "\s*:\s*["{] )
        | (?:^|[\s\[=]) (?:ERROR|FATAL|CRITICAL|SEVERE|FAILED|FAIL|ERR!) [\s:]+ [!-~]
        | (?:^|[\s(]) [\w.$]*[a-z](?:Error|Exception|Fault) (?: (?:\ \[\w+\])? :\ [!-~] | $ )
        | ^\s* (?: E(?:\ {3}|:\ )[!-~] | not\ ok\ \d | npm\ error\ [!-~] | \d+:\d+\s+error\s )
        | \ panicked\ at\ | undefined\ reference | [Ss]egmentation\ fault | [Aa]ssertion\ (?u:.*)failed
        | :\d+:\ \*\*\*\ | \.\.\.\ FAILED | :\d+:\d+:\ [A-Z]{1,4}\d{3,4}\ [!-~]
        | \b(?i:level|levelname|lvl|severity)"?\s?[:=]\s?"?(?i:err|error|fatal|critical|panic|[56]0)\b | went\ wrong:$
        | :\ (?:command\ )?not\ found$ | :\ (?:No\ such\ file|Permission\ denied|No\ space\ left|Connection\ refused)
        | (?u:(?:[Оо]шибка|错误|錯誤|エラー|오류)\s?[:：])"#,
    )
});

/// Matches words that suggest a failure, in a line of any format.
static ERROR_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi-u) (?:^|[\s\[(])
          (?: errors? | fail(?:ed|ure|s|ing)? | fatal | cannot | can't | could\ not | couldn't | unable\ to | denied
            | refused | invalid | missing | not\ found | no\ such | timed\ out | unexpected | undefined | unresolved
            | killed | aborted | out\ of\ memory | conflict | mismatch | expired | would\ reformat )
          (?:$|[\s:,!)\]]|\.(?:\s|$))
        | (?u:✗|✘|✖|×|❌|失败|失敗)",
    )
});

/// Matches lines that only report that a command failed. The cause is in the lines before them.
static FAILURE_SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi-u) exit(?:ed)?\ (?:with\ )?(?:code|status):?\ [1-9] | non-zero\ (?:exit|code)
        | \*\*\*\ \[(?u:.*)\]\ \w+\ \d | (?:build|job|command|compilation|tests?)\ fail(?:ed|ure) [\ .!:)]*$
        | could\ not\ compile | aborting\ due\ to | returned\ \d+\ exit | test\ result:\ failed | to\ rerun\ pass
        | \b[1-9]\d*\ (?:failed|errors?)\b (?:,|\ in\ |\ during\ |[\ .!:)]*$) | ^failed\ \( | complete\ log\ of\ this\ run
        | \bbuild\ failed\ (?:in\ \d|with\ an\ exception) | ^finished:\ failure",
    )
});

/// Matches a diagnostic without a severity label, as in `cart.go:12:2: too many return values`.
static LOCATED_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?-u)^[!-~]+\.[a-z]+:\d+:\d+: (?<label>(?i:note|info|help|hint|remark):)?[!-~]?")
});

/// Matches a command that a shell or a CI service echoes.
static COMMAND_ECHO: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?-u)^(?:\++ |\$ |##\[group\]Run |\[command\])[!-~]"));

/// Matches the status lines that Git and CI services print before and after a job's own steps.
static RUNNER_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x-u) ^(?: \[Pipeline\] | section_(?:start|end): | \#\#\[(?:endgroup|section)\] | Post\ job\ cleanup
          | Cleaning\ up\ | Uploading\ artifacts | Archiving\ artifacts | Running\ after[_\ ]script
          | HEAD\ is\ now\ at\ | Checking\ out\ | Commit\ message: | (?:Author|Date):\ )
        | \ matching\ artifact\ files",
    )
});

/// Matches lines that report a success or a warning, even if they contain an error keyword.
pub(super) static NOT_AN_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x-u) \b(?:PASSED|PASS|XFAIL|SKIPPED)\b | \.\.\.\ ok$ | ^\s*(?:ok\ \d|\+\ |\$\ |(?u:✓|✔))
        | (?i: (?:^|[\s\[]) warn(?:ing)? [\]:\ ] | \b0\ (?:failed|errors?)\b | \b(?:fail|failures|errors):?\ 0\b )
        | [a-z]Warning:",
    )
});

/// Matches values that differ between two occurrences of one error.
static VOLATILE_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?x-u) \#\#\[\w+\] | \d{4}-\d\d-\d\d[T\ ]\d\d[:_]\d\d[\d:_.,]*Z? | \b\d\d:\d\d:\d\d[\d.,]*
        | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b0x[0-9a-f]{9,}\b | \b[0-9a-f]{12,}\b
        | \b(?:in\ )?\d+\.\d+\ ?m?s\b | \bin\ (?:\d+m\ ?)?\d+m?s\b | \(\d{3,}\) | /tmp/(?:tmp\.?|cc)\w{6,} | [=_~^*-]{4,}
        | (?<before>^|[\s'\x22(:]) (?:/+[\w.@+-]+)+ / (?<file>[\w.@+-]+)",
    )
});

/// Returns the length in bytes of the timestamp or build step number at the start of `line`.
pub(super) fn measure_prefix(line: &str) -> usize {
    PREFIX.find(line).map_or(0, |prefix| prefix.end())
}

/// Returns `line` without timestamps, addresses, durations, horizontal rules and the directories of absolute
/// paths.
pub(crate) fn remove_volatile_values(line: &str) -> Cow<'_, str> {
    VOLATILE_VALUE.replace_all(line, |found: &Captures<'_>| {
        match (found.name("before"), found.name("file")) {
            (Some(before), Some(file)) => [before.as_str(), file.as_str()].concat(),
            _ => String::new(),
        }
    })
}

/// Returns true if `line` is the echo of a command.
pub(crate) fn is_command_echo(line: &str) -> bool {
    COMMAND_ECHO.is_match(line)
}

/// Returns true if `line` has the format of an error report.
pub(super) fn is_error_line(line: &str) -> bool {
    classify_line(line) == LineKind::Error
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineKind {
    Error,
    ErrorKeyword,
    FailureSummary,
    /// The echo of a command, which starts a step of the job.
    Command,
    /// A status line of the checkout or the cleanup, which is unrelated to the failure.
    RunnerStatus,
    Other,
}

pub(super) fn classify_line(line: &str) -> LineKind {
    let line = truncate_bytes(line, MAX_SEARCHED_BYTES);
    let kind = match () {
        () if RUNNER_STATUS.is_match(line) => return LineKind::RunnerStatus,
        () if FAILURE_SUMMARY.is_match(line) => return LineKind::FailureSummary,
        () if ERROR_FORMAT.is_match(line) => LineKind::Error,
        () if COMMAND_ECHO.is_match(line) => return LineKind::Command,
        () if LOCATED_MESSAGE.captures(line).is_some_and(|found| found.name("label").is_none()) => {
            LineKind::Error
        }
        () if ERROR_KEYWORD.is_match(line) => LineKind::ErrorKeyword,
        () => return LineKind::Other,
    };
    // In `error: warning: ...` the first label determines the kind.
    let error_start = ERROR_FORMAT.find(line).map_or(usize::MAX, |found| found.start());
    let is_overruled = NOT_AN_ERROR
        .find(line)
        .is_some_and(|found| found.start() <= error_start || line[found.end()..].trim().len() < 8);
    if is_overruled { LineKind::Other } else { kind }
}

pub(super) fn get_first_words<const N: usize>(line: &str) -> [Option<&str>; N] {
    let mut words = line.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    std::array::from_fn(|_| words.next())
}

/// Returns, for each of `lines`, true if at least `MIN_REPEATED_LINES` lines start with its first `N` words.
pub(super) fn find_repeated_lines<const N: usize>(lines: &[&str]) -> Vec<bool> {
    let first_words: Vec<_> = lines.iter().copied().map(get_first_words::<N>).collect();
    let mut line_counts = HashMap::<_, usize>::new();
    first_words.iter().for_each(|words| *line_counts.entry(words).or_default() += 1);
    first_words.iter().map(|words| line_counts[words] >= MIN_REPEATED_LINES).collect()
}

/// Returns, for each of `lines`, true if it is a progress report. Repeated commands and lines of code are
/// not, and a progress marker inside a string literal is ignored.
pub(crate) fn find_progress_lines(lines: &[&str]) -> Vec<bool> {
    static STATUS_REPORT: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?-u)^\s*(?:[A-Z][a-z]+(?:ing|ed) |\[|npm (?:http|warn)|(?:INFO|DEBUG|WARN)\b)|\b(?:PASSED|SKIPPED)\b|\.\.\.|\d%",
        )
    });
    /// A status line that a program prefixes with its name, such as `go: downloading`.
    static PROGRAM_STATUS: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^[a-z]+: [a-z]+ing [^ ]*[/.][^ ]"));
    static STRING_LITERAL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#""[^"]*"|'[^']*'"#));
    let unquoted: Vec<_> = lines.iter().map(|line| STRING_LITERAL.replace_all(line, "''")).collect();
    let contents: Vec<_> = unquoted.iter().map(|line| &line[measure_prefix(line)..]).collect();
    let is_progress = |(index, is_repeated): (usize, bool)| {
        let content = contents[index];
        let is_report = || content.len() < unquoted[index].len() || STATUS_REPORT.is_match(content);
        is_repeated && is_report() && !content.ends_with([';', ',', '{'])
            || PROGRAM_STATUS.is_match(lines[index])
    };
    find_repeated_lines::<1>(&contents).into_iter().enumerate().map(is_progress).collect()
}
