//! The values that a number may take.

use super::*;

impl Members<'_> {
    pub(super) fn number(&self, member: &Parameter, ty: &Type, values: &Values) -> Number {
        let (default, interesting) = (values.default, values.compared.clone());
        let (mut low, mut high) = limits(ty, member.param.bit_width);
        let declared = match &ty.shape {
            Shape::Enum(name) => self.binder.api.enums.get(name).filter(|constants| !constants.is_empty()),
            _ => None,
        };
        let choice = |constants: &[Constant]| {
            let mut choices = constants.to_vec();
            choices.sort_by_key(|choice| choice.value != default);
            Number::Choice(choices)
        };
        match (&values.domain, declared) {
            (Domain::Range { min, max }, _) if matches!(ty.shape, Shape::Float { .. }) => {
                return Number::Real { range: Some((*min, *max)), default };
            }
            _ if matches!(ty.shape, Shape::Float { .. }) => return Number::Real { range: None, default },
            (Domain::Choice(constants), _) if !constants.is_empty() => return choice(constants),
            (Domain::Flags(flags), _) if !flags.is_empty() => {
                let mut flags: Vec<_> = flags.iter().filter_map(|flag| safe_flag(flag, self.binder.api)).collect();
                flags.extend(flags.is_empty().then(|| Constant { name: "0".to_owned(), value: 0 }));
                return Number::Flags { flags, default };
            }
            (Domain::Range { min, max }, _) => (low, high) = ((*min).clamp(low, high), (*max).clamp(low, high)),
            (_, Some(constants)) => return choice(constants),
            _ if self.is_factor(&member.param.name) => high = high.min(MAX_FACTOR.max(default)),
            _ if high > i64::from(u16::MAX) => return Number::Any { default, interesting },
            _ => {}
        }
        if self.is_factor(&member.param.name) {
            low = low.max(0);
        }
        let high = high.max(low);
        if (low, high) == (i64::MIN, i64::MAX) {
            return Number::Any { default, interesting };
        }
        Number::Range { min: low, max: high, default: default.clamp(low, high), interesting }
    }
}

/// The flag under its name if it has just one, unless it may switch off a check that fuzzed data would fail.
fn safe_flag(flag: &Constant, api: &Api) -> Option<Constant> {
    let aliases: Vec<_> = api.constants_equal_to(flag.value).filter(|_| flag.is_nameless()).collect();
    let named = if let [only] = aliases[..] { only } else { flag };
    (!flag.waives_a_check() && !aliases.iter().any(|alias| alias.waives_a_check())).then(|| named.clone())
}
