//! Input limits that no real profile comes near. `docs/import.md` lists them.

/// How deep JSON values or protobuf messages may nest.
pub const NESTING: usize = 128;

/// The longest string, event or row.
pub const STRING_BYTES: usize = 16 << 20;

/// The highest allowed compression ratio. Real traces stay far below it, and gzip can reach 1032.
pub const EXPANSION: u64 = 500;

/// The decompressed size that is always allowed, however small the file is.
pub const FREE_EXPANSION_BYTES: u64 = 256 << 20;

/// The maximum folder depth that is searched.
pub const FOLDER_DEPTH: usize = 16;

/// The largest file of instructions that is read whole.
pub const LISTING_BYTES: u64 = 1 << 30;
