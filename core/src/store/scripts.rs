//! The scripts in `lua/`, each put together from the shared parts that it uses.

use once_cell::race::OnceBox;

#[derive(Debug)]
pub(crate) struct Script {
    pub(crate) source: &'static str,
    digest: OnceBox<String>,
}

impl Script {
    pub(crate) fn digest(&self) -> &str {
        self.digest
            .get_or_init(|| Box::new(sha1_smol::Sha1::from(self.source).hexdigest()))
    }
}

// `allow-oom` keeps recovery going at `maxmemory`. With any flags line, a replica refuses the script.
macro_rules! scripts {
    ($($name:ident = $file:literal using [$($part:literal),*];)+) => {$(
        pub(crate) static $name: Script = Script {
            source: concat!(
                "#!lua flags=allow-oom\n",
                include_str!("../../lua/lib/whole_slot.lua"),
                $(include_str!(concat!("../../lua/lib/", $part, ".lua")),)*
                include_str!(concat!("../../lua/", $file, ".lua")),
            ),
            digest: OnceBox::new(),
        };
    )+};
}

scripts! {
    RECLAIM = "reclaim" using ["input", "checks", "server", "receipt", "verdict", "recover", "move_one"];
    FAIL = "fail" using ["input", "checks", "server", "receipt", "verdict", "recover", "move_one"];
    DRAIN_FOREIGN = "drain_foreign" using ["input", "checks", "server", "receipt", "verdict", "recover", "drain", "foreign"];
    DRAIN_OWN = "drain_own" using ["input", "checks", "server", "receipt", "verdict", "recover", "drain"];
    PREVIEW = "preview" using ["input", "checks", "server", "verdict", "recover"];
    READ_COUNTS = "read_counts" using ["input", "verdict"];
    READ_BATCH = "read_batch" using ["input", "checks", "batch"];
    INSPECT_FOREIGN = "inspect_foreign" using ["input", "checks", "server", "batch", "foreign"];
    TAKE_SCAN_TURN = "take_scan_turn" using ["input"];
    TAKE_NOTICE = "take_notice" using ["input", "checks", "receipt"];
    NOMINATE = "nominate" using ["input", "server"];
    NEXT_OVERDUE = "next_overdue" using ["input", "server", "registry"];
    CONDEMN = "condemn" using ["input", "server"];
    RETIRE = "retire" using ["input"];
    REGISTER = "register" using ["input", "checks", "server", "registry"];
    BEAT = "beat" using ["input", "server", "registry"];
    CLAIM = "claim" using [];
    ACK = "ack" using ["input", "checks", "receipt"];
    RELEASE = "release" using ["input", "checks", "receipt"];
}
