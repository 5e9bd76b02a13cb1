AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false

Style/StringLiterals:
  EnforcedStyle: double_quotes
Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes
Style/HashSyntax:
  EnforcedShorthandSyntax: never
Style/FrozenStringLiteralComment:
  Exclude: ["../../examples/**/*"]
Style/Documentation:
  Exclude: ["test/**/*", "lib/reapkit/native/structs.rb"]

# Results have a `count` in every binding.
Lint/StructNewOverride:
  Enabled: false

Metrics:
  Exclude: ["test/**/*"]
Metrics/AbcSize:
  Max: 26
  Exclude: ["test/**/*"]
Metrics/CyclomaticComplexity:
  Max: 9
  Exclude: ["test/**/*"]
Metrics/PerceivedComplexity:
  Max: 9
  Exclude: ["test/**/*"]
