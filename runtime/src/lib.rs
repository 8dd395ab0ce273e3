//! The code that fuzzwright links into each driver.
