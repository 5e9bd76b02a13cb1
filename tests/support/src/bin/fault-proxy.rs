//! `fault-proxy PORT` stands before the server on that port of 127.0.0.1. It prints its own port,
//! answers each line of input with one line (`ok`, a value, or `error: …`), and exits at the end.
//!
//! | Line | Effect |
//! | --- | --- |
//! | `cut` | Closes every connection. |
//! | `refuse`, `accept` | Stops listening; listens again. Open connections go on. |
//! | `silence`, `resume` | Passes nothing on; delivers what waited. |
//! | `latency MS` | Adds this much to every round trip. |
//! | `cut-before TEXT` | Cuts instead of passing on the next request that contains the text. |
//! | `cut-after TEXT` | Lets Redis run that request, and cuts instead of the reply. |
//! | `hold-request TEXT`, `hold-reply TEXT` | Holds that request, or its reply. |
//! | `sprung` | `true` or `false`: whether the latest of those four has happened. |
//! | `wait` | Waits until it has. |
//! | `release` | Waits likewise, then delivers what it holds, even if the client has gone. |
//! | `accepted` | The number of connections so far. |

use std::error::Error;
use std::time::Duration;

use reapkit_test_support::{Fault, Proxy, Trap};

fn main() -> Result<(), Box<dyn Error>> {
    let upstream = std::env::args().nth(1).ok_or("usage: fault-proxy PORT")?;
    let proxy = Proxy::start(upstream.parse()?);
    println!("{}", proxy.port());
    let mut trap = None;
    for line in std::io::stdin().lines() {
        match obey(&proxy, &mut trap, &line?) {
            Ok(answer) => println!("{answer}"),
            Err(error) => println!("error: {error}"),
        }
    }
    Ok(())
}

fn obey(proxy: &Proxy, trap: &mut Option<Trap>, line: &str) -> Result<String, Box<dyn Error>> {
    let (command, text) = line.split_once(' ').unwrap_or((line, ""));
    let latest = trap.clone().ok_or("no trap has been set");
    match command {
        "cut" => proxy.cut(),
        "refuse" => proxy.refuse(),
        "accept" => proxy.accept(),
        "silence" => proxy.silence(),
        "resume" => proxy.resume(),
        "latency" => proxy.set_latency(Duration::try_from_secs_f64(text.parse::<f64>()? / 1e3)?),
        "cut-before" => *trap = Some(proxy.trap(Fault::CutBefore, text)),
        "cut-after" => *trap = Some(proxy.trap(Fault::CutAfter, text)),
        "hold-request" => *trap = Some(proxy.trap(Fault::HoldRequest, text)),
        "hold-reply" => *trap = Some(proxy.trap(Fault::HoldReply, text)),
        "sprung" => return Ok(latest?.has_sprung().to_string()),
        "wait" => latest?.wait(),
        "release" => latest?.release(),
        "accepted" => return Ok(proxy.accepted().to_string()),
        _ => return Err(format!("unknown command {command:?}").into()),
    }
    Ok("ok".into())
}
