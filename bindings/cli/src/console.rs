//! Writing to the two streams. Styles are left out where they don't lead to a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use reapkit::Event;
use serde::Serialize;

use crate::failure::Failure;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Writes to standard output. A reader that has had enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes one line of JSON to standard output.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string(value).map_err(|error| Failure::Failed(error.to_string()))?;
    // JSON lets DEL and the C1 controls stand, but a terminal obeys them.
    let mut line = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if character.is_control() {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    print(&(line + "\n"))
}

/// Writes to standard error, whose own failure there is nowhere to report.
pub fn tell(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Passes on what the core has to say during a call.
pub fn warn(event: &Event) {
    if let Event::Log(_, message) = event {
        tell(&format!("{WARY}warning:{WARY:#} {message}\n"));
    }
}
