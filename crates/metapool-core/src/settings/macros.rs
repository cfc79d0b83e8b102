/// Declares a resource's settings, once, for its builder, its file section, tuning and the schema.
///
/// Each field is `name: Type = default`, then optionally `=>` and modifiers, which are the methods
/// of [`Key`](crate::settings::Key). The type is any [`SettingValue`](crate::settings::SettingValue).
/// Two kinds of line may follow the struct:
///
/// - `check = function;` names the rule between keys.
/// - `setters[generics] Builder;` gives `Builder` a method for each key, and for the keys that
///   every resource takes. It must have the fields `settings` and `options`.
///
/// ```
/// use std::time::Duration;
/// use metapool_core::{Options, SettingError, Settings, settings};
///
/// settings! {
///     /// The settings of a cache.
///     pub struct CacheSettings {
///         /// The most entries that are kept.
///         max_entries: usize = 1000 => live, min(1);
///         /// The entries that are loaded at start.
///         preload: usize = 0;
///         /// How long an entry lasts.
///         ttl: Option<Duration> = None => live;
///     }
///     check = preload_fits;
///     setters[] CacheBuilder;
/// }
///
/// fn preload_fits(settings: &CacheSettings) -> Result<(), SettingError> {
///     if settings.preload > settings.max_entries {
///         return Err(SettingError::new("preload", "must not exceed `max-entries`"));
///     }
///     Ok(())
/// }
///
/// #[derive(Default)]
/// pub struct CacheBuilder {
///     settings: CacheSettings,
///     options: Options,
/// }
///
/// let builder = CacheBuilder::default().max_entries(10).preload(20).tunable(["max-entries"]);
/// assert!(builder.settings.validate("cache").is_err());
/// ```
#[macro_export]
macro_rules! settings {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident $fields:tt
        $(check = $check:expr;)?
        $(setters[$($generics:tt)*] $builder:ty;)*
    ) => {
        $crate::settings!(@struct [$(#[$meta])*] $vis $name [$($check)?] $fields);
        $(
            impl<$($generics)*> $builder {
                $crate::settings!(@setters $fields);
                $crate::option_setters!();
            }
        )*
    };

    (@struct [$($meta:tt)*] $vis:vis $name:ident [$($check:expr)?] {$(
        $(#[doc = $doc:expr])*
        $field:ident: $type:ty = $default:expr $(=> $($modifier:ident $(($($argument:expr),*))?),+)?;
    )*}) => {
        $($meta)*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        $vis struct $name {$(
            $(#[doc = $doc])*
            $vis $field: $type,
        )*}

        impl ::core::default::Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $crate::Settings for $name {
            fn fields() -> &'static $crate::settings::Fields<Self> {
                static FIELDS: ::std::sync::LazyLock<$crate::settings::Fields<$name>> =
                    ::std::sync::LazyLock::new(|| {
                        $crate::settings::Fields::new(::std::vec![$(
                            $crate::settings::Key::<$type>::new(stringify!($field), &[$($doc),*], $default)
                                $($(.$modifier($($($argument),*)?))+)?
                                .field::<$name>(|all| &all.$field, |all, value| all.$field = value)
                        ),*])
                    });
                &FIELDS
            }

            fn check(&self) -> ::core::result::Result<(), $crate::SettingError> {
                $(
                    let check: fn(&Self) -> ::core::result::Result<(), $crate::SettingError> = $check;
                    check(self)?;
                )?
                Ok(())
            }
        }
    };

    (@setters {$(
        $(#[doc = $doc:expr])*
        $field:ident: $type:ty = $default:expr $(=> $($modifier:ident $(($($argument:expr),*))?),+)?;
    )*}) => {$(
        $(#[doc = $doc])*
        #[must_use = "this returns the builder"]
        pub fn $field(mut self, value: impl $crate::settings::IntoSetting<$type>) -> Self {
            self.settings.$field = $crate::settings::IntoSetting::into_setting(value);
            self
        }
    )*};
}

/// The builder methods for the keys that every resource takes.
///
/// [`settings!`](macro@crate::settings) includes them. A builder without settings of its own uses
/// this inside its `impl`, and needs a field `options` of type [`Options`](crate::Options).
#[macro_export]
macro_rules! option_setters {
    () => {
        /// Whitelists keys for live tuning: names, or `TunableKey`s with bounds.
        #[must_use = "this returns the builder"]
        pub fn tunable(
            mut self,
            keys: impl IntoIterator<Item = impl Into<$crate::TunableKey>>,
        ) -> Self {
            self.options
                .tunable
                .extend(keys.into_iter().map(Into::into));
            self
        }

        /// Names resources that start before this one and stop after it.
        #[must_use = "this returns the builder"]
        pub fn depends_on(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.options
                .depends_on
                .extend(names.into_iter().map(Into::into));
            self
        }

        /// With `false`, a failed start is retried in the background and only degrades the service.
        #[must_use = "this returns the builder"]
        pub fn required(mut self, required: bool) -> Self {
            self.options.required = required;
            self
        }

        /// How long one attempt to start may take. The default is 30 seconds.
        #[must_use = "this returns the builder"]
        pub fn start_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.options.start_timeout = timeout;
            self
        }

        /// How long the drain may take, in place of a share of the manager's shutdown timeout.
        #[must_use = "this returns the builder"]
        pub fn stop_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.options.stop_timeout = Some(timeout);
            self
        }
    };
}

/// Declares an enum that a setting chooses from by name.
///
/// Each variant is `Variant = "name"`. The enum gets `as_str`, `Display` and
/// [`SettingValue`](crate::settings::SettingValue).
#[macro_export]
macro_rules! choice {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal),+ $(,)? }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $vis enum $name { $($(#[$variant_meta])* $variant),+ }

        impl $name {
            /// The name that files and tools use.
            $vis const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::settings::SettingValue for $name {
            fn parse(value: &$crate::Value) -> ::core::result::Result<Self, String> {
                $crate::settings::parse_choice(value, &[$(($text, Self::$variant)),+])
            }

            fn to_value(&self) -> $crate::Value {
                self.as_str().into()
            }

            fn schema() -> $crate::Value {
                $crate::Value::from_iter([("enum", [$($text),+])])
            }
        }
    };
}
