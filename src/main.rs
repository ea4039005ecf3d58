//! The `afresh` command.

fn main() -> std::process::ExitCode {
    afresh::run_process()
}
