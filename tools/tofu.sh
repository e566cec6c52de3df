# Source this from the repository's root. It installs OpenTofu and the AWS provider, and sets FLEETWRIGHT_TOFU to their prefix.
export FLEETWRIGHT_TOFU=$PWD/.tools/tofu CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE=/dev/null
if [ ! -d "$FLEETWRIGHT_TOFU/plugins/registry.opentofu.org" ]; then
	micromamba create -q -y -p "$FLEETWRIGHT_TOFU" -c conda-forge opentofu=1.11.5 terraform-provider-aws=6.46.0
	# The package files the provider under Terraform's address for it, and OpenTofu looks under its own.
	mv "$FLEETWRIGHT_TOFU"/plugins/registry.{terraform.io,opentofu.org}
fi
