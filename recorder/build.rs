//! Tells the build script of `usage` where these sources are, so that it can compile them for tests to link.

fn main() {
    println!("cargo::metadata=source={}/src", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets this"));
    println!("cargo::rerun-if-changed=build.rs");
}
