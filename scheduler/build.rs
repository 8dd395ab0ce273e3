//! Tells the campaign's build script where these sources are, so that it can compile them for drivers to link.

fn main() {
    // Read at compile time, so that cargo notices if the target folder was filled from another checkout.
    let folder = env!("CARGO_MANIFEST_DIR");
    println!("cargo::metadata=source={folder}/src");
    println!("cargo::rerun-if-changed=build.rs");
}
