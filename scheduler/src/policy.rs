//! What `--schedule` selects.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// One way to share out time, at either level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Equal time for drivers; libFuzzer's own choice of inputs.
    Uniform,
    /// PrescientFuzz: by the uncovered code within reach.
    Reach,
    /// FunAFL: by the importance of the code covered and the rarity of the call sequence.
    Importance,
    /// The mix that suits short runs.
    #[default]
    Auto,
}

impl Method {
    const ALL: [Method; 4] = [Method::Uniform, Method::Reach, Method::Importance, Method::Auto];

    /// How long after the start of a rescoring that `took` this long the next may start.
    ///
    /// Under `reach` the two levels share the time that its paper's cooldown allows one. The others keep each near 2%.
    pub fn cooldown(self, took: Duration) -> Duration {
        took * if self == Method::Reach { 2 * (1 + crate::reach::COOLDOWN) } else { 50 }
    }

    fn name(self) -> &'static str {
        match self {
            Method::Uniform => "uniform",
            Method::Reach => "reach",
            Method::Importance => "importance",
            Method::Auto => "auto",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The method at each level. Written `A` for the same at both, or `A/B` for drivers/inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Which driver gets the next slice of time.
    pub drivers: Method,
    /// Which input a running driver mutates next.
    pub inputs: Method,
}

impl From<Method> for Policy {
    fn from(method: Method) -> Self {
        Policy { drivers: method, inputs: method }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.drivers == self.inputs { self.drivers.fmt(f) } else { write!(f, "{}/{}", self.drivers, self.inputs) }
    }
}

impl FromStr for Policy {
    type Err = UnknownPolicy;

    fn from_str(text: &str) -> Result<Self, UnknownPolicy> {
        let method = |name| Method::ALL.into_iter().find(|m| m.name() == name).ok_or(UnknownPolicy(text.to_owned()));
        let (drivers, inputs) = text.split_once('/').unwrap_or((text, text));
        Ok(Policy { drivers: method(drivers)?, inputs: method(inputs)? })
    }
}

/// Text that names no policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPolicy(String);

impl fmt::Display for UnknownPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not a policy: use uniform, reach, importance or auto, or two of them as DRIVERS/INPUTS",
            self.0
        )
    }
}

impl std::error::Error for UnknownPolicy {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_policy_survives_printing_and_parsing() {
        for drivers in Method::ALL {
            for inputs in Method::ALL {
                let policy = Policy { drivers, inputs };
                assert_eq!(policy.to_string().parse(), Ok(policy));
            }
        }
        assert_eq!("reach/uniform".parse(), Ok(Policy { drivers: Method::Reach, inputs: Method::Uniform }));
        assert_eq!(Policy::default().to_string(), "auto");
    }

    #[test]
    fn both_levels_of_reach_together_take_an_eleventh_of_the_time() {
        assert_eq!(Method::Reach.cooldown(Duration::from_millis(3)), Duration::from_millis(2 * 3 * 11));
    }

    #[test]
    fn other_text_is_refused_with_the_choices() {
        for text in ["", "fast", "auto/", "/auto", "auto/auto/auto"] {
            assert!(text.parse::<Policy>().unwrap_err().to_string().contains("uniform, reach, importance or auto"));
        }
    }
}
