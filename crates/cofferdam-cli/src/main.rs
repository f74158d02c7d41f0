//! The `cofferdam` command.

fn main() -> std::process::ExitCode {
    cofferdam_cli::main()
}
