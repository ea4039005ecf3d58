//! The `completions` and `man` commands.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use clap::CommandFactory;

use super::{args::CliArgs, output, output_file::build_write_error};
use crate::error::Result;

pub(crate) fn run_completions(shell: clap_complete::Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CliArgs::command(), "afresh", &mut script);
    output::check_write_result(io::stdout().write_all(&script)).map(|_| 0)
}

pub(crate) fn run_man(directory: Option<&Path>) -> Result<u8> {
    let Some(directory) = directory else {
        return output::check_write_result(
            clap_mangen::Man::new(CliArgs::command()).render(&mut io::stdout()),
        )
        .map(|_| 0);
    };
    let write_result =
        fs::create_dir_all(directory).and_then(|()| clap_mangen::generate_to(CliArgs::command(), directory));
    write_result.map(|()| 0).map_err(|error| build_write_error(directory, &error))
}
