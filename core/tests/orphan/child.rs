//! Runs a part of the current test in a process of its own.

use std::io::{BufRead, BufReader, Read, stdin};
use std::process::{self, Command, Stdio};
use std::{env, thread};

const URL: &str = "REAPKIT_TEST_CHILD_URL";
const MARK: &str = "the child says: ";

/// Gets SIGKILL when it is dropped.
pub struct Child(process::Child);

impl Child {
    /// The server's URL, in a child only.
    pub fn url() -> Option<String> {
        env::var(URL).ok()
    }

    pub fn start(url: &str) -> Self {
        Self::spawn(&mut Command::new(env::current_exe().unwrap()), url)
    }

    /// `seconds` has a sign.
    pub fn with_clock_off_by(seconds: &str, url: &str) -> Self {
        let mut command = Command::new("faketime");
        command.args(["-m", "--exclude-monotonic", "-f", seconds]);
        Self::spawn(command.arg(env::current_exe().unwrap()), url)
    }

    fn spawn(command: &mut Command, url: &str) -> Self {
        command
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env(URL, url);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(
            piped
                .spawn()
                .expect("a child, for which `scripts/need faketime` may be due"),
        )
    }

    /// Tells the parent, and waits until it is killed or its input is closed.
    pub fn say(words: &str) -> ! {
        println!("{MARK}{words}");
        let _ = stdin().read(&mut [0]);
        process::exit(1)
    }

    /// Lets it exit by itself once it has spoken.
    pub fn last_words(mut self) -> String {
        let said = self.listen();
        self.0.wait().unwrap();
        said
    }

    pub fn listen(&mut self) -> String {
        let lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        let mut lines = lines.map(Result::unwrap);
        let said = lines.find_map(|line| Some(line.split_once(MARK)?.1.to_owned()));
        said.expect("a word from the child")
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
