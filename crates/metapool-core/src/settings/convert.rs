//! What builders and tunes accept in place of a setting's exact type.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;

use super::{Secret, SettingValue, Value};

/// An argument to the builder method of a setting of type `T`.
///
/// Besides a `T`, it can be `&str` for text, a number of bytes for a size, and a bare value for an
/// optional setting.
pub trait IntoSetting<T> {
    /// Converts the argument.
    fn into_setting(self) -> T;
}

impl<T> IntoSetting<T> for T {
    fn into_setting(self) -> T {
        self
    }
}

impl<T> IntoSetting<Option<T>> for T {
    fn into_setting(self) -> Option<T> {
        Some(self)
    }
}

impl<T, U: IntoSetting<T>, const N: usize> IntoSetting<Vec<T>> for [U; N] {
    fn into_setting(self) -> Vec<T> {
        self.into_iter().map(U::into_setting).collect()
    }
}

macro_rules! into_setting {
    ($($to:ty: $($from:ty),*;)*) => {$($(
        impl IntoSetting<$to> for $from {
            fn into_setting(self) -> $to {
                self.into()
            }
        }

        impl IntoSetting<Option<$to>> for $from {
            fn into_setting(self) -> Option<$to> {
                Some(self.into())
            }
        }
    )*)*};
}
into_setting! {
    String: &str, &String;
    Secret: &str, &String, String;
    PathBuf: &str, &String, String, &Path, &PathBuf;
}

impl IntoSetting<ByteSize> for u64 {
    fn into_setting(self) -> ByteSize {
        ByteSize::b(self)
    }
}

/// A value in a [`Tune`](crate::Tune) or a bound: a number, a `Duration`, a size, or text as a file
/// would give it.
pub trait IntoValue {
    /// Converts to an untyped value.
    fn into_value(self) -> Value;
}

macro_rules! into_value {
    ($($type:ty),* => |$this:ident| $convert:expr) => {$(
        impl IntoValue for $type {
            fn into_value(self) -> Value {
                let $this = self;
                $convert
            }
        }
    )*};
}
into_value!(Value, bool, i32, i64, u16, u32, u64, usize, &str, String => |this| Value::from(this));
into_value!(Duration, Option<Duration>, ByteSize => |this| this.to_value());
// JSON has no NaN; as text it is refused instead of being taken for `null`.
into_value!(f64 => |this| if this.is_finite() { this.into() } else { this.to_string().into() });
