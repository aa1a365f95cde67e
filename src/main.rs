fn main() -> std::process::ExitCode {
    defenseclaw::cli::main()
}
