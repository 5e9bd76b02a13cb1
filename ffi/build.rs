//! Names the shared library, and keeps it loaded, since a thread runs its code until exit.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").as_deref() != Ok("apple") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libreapkit.so.1,-z,nodelete");
    }
}
