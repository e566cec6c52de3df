#!/bin/bash
# Makes this machine a GitHub Actions runner for one job. Fleetwright wrote it.
set -euo pipefail
queue=@QUEUE@ table=@TABLE@

if [ $# = 0 ]; then
  # As a service, it starts after all other user data, and outlives a job's process that runs out of memory.
  install -m 700 "$0" /usr/local/sbin/fleetwright-runner
  exec systemd-run --no-block --unit fleetwright-runner -p After=cloud-final.service -p OOMPolicy=continue \
    -p TasksMax=infinity -p LimitNOFILE=65536 -p EnvironmentFile=-/etc/environment -p StandardOutput=journal+console \
    /usr/local/sbin/fleetwright-runner run
fi

log=/var/log/fleetwright-runner.log
step='reading the instance metadata'
begin() { step=$1 && echo "fleetwright: $step" && : >$log; }
retry() {
  for pause in 1 2 4 8 16; do "$@" && return; sleep $pause; done
  "$@"
}
field() { python3 -c 'import json, sys
value = json.load(sys.stdin)
for key in sys.argv[1:]: value = value.get(key, {})
print(value or "")' "$@"; }
quote() { python3 -c 'import json, sys; print(json.dumps(sys.stdin.buffer.read().decode(errors="replace")))'; }

imds() {
  local at=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}/latest token
  local get=(curl -fsS -m 5 --retry 5 --retry-all-errors --noproxy '*')
  token=$("${get[@]}" -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$at/api/token") &&
    "${get[@]}" -H "X-aws-ec2-metadata-token: $token" "$at/$1"
}
# call SERVICE ACTION JSON prints AWS's reply, and fails if that is an error. It needs nothing installed.
call() {
  local keys
  keys=$(imds "meta-data/iam/security-credentials/$role") &&
    curl -sS --fail-with-body -m 10 --aws-sigv4 "aws:amz:$region:$1" \
      -u "$(field AccessKeyId <<<"$keys"):$(field SecretAccessKey <<<"$keys")" -H "X-Amz-Security-Token: $(field Token <<<"$keys")" \
      -H 'Content-Type: application/x-amz-json-1.0' -H "X-Amz-Target: $2" -d "$3" "${AWS_ENDPOINT_URL:-https://$1.$region.$domain}/"
}
signal() {
  local body
  body=$(printf '{"apiVersion":"fleetwright/v1","kind":"Signal","spec":{"instanceID":"%s","state":"%s"%s}}' "$id" "$1" "${2:+,\"message\":$2}" | quote)
  retry call sqs AmazonSQS.SendMessage "{\"QueueUrl\":\"https://sqs.$region.$domain/$account/$queue\",\"MessageBody\":$body}" >/dev/null
}
# item ACTION INSTANCE leaves the reply in $reply.
item() {
  reply=$(call dynamodb "DynamoDB_20120810.$1" \
    "{\"TableName\":\"$table\",\"Key\":{\"pk\":{\"S\":\"arn:$partition:ec2:$region:$account:instance/$2\"}}${3:-}}") && return
  echo "$reply" >&2
  return 1
}
fetch() { retry item GetItem "$id" ',"ConsistentRead":true'; }
answered() { item GetItem "$1" 2>/dev/null || [[ $reply = *AccessDenied* ]]; }

# The cause is sent first, because the machine's log goes with it.
fail() {
  cat $log
  [ -z "${role:-}" ] || signal failed "$({ printf '%s: ' "$step"; tail -n 5 $log | tail -c 600; } | quote)" || true
  shutdown -h now
}
exec 2>>$log
trap '[ $? = 0 ] || fail' EXIT

identity=$(imds dynamic/instance-identity/document)
id=$(field instanceId <<<"$identity") region=$(field region <<<"$identity") account=$(field accountId <<<"$identity")
partition=$(imds meta-data/services/partition)
domain=$(imds meta-data/services/domain)
role=$(imds meta-data/iam/security-credentials/)

begin "running the class's user data"
cloud-init status --long >/dev/null || [ $? = 2 ] || { tail -n 5 /var/log/cloud-init-output.log >&2; exit 1; }

begin 'reading its own secret, which takes GrantRunner'
fetch
begin "checking that the node role cannot read another machine's secret"
retry answered i-00000000000000000
[[ $reply = *AccessDenied* ]] || { echo "it can, so a job could too: give the role no other right to table $table" >&2; exit 1; }

begin 'installing packages'
# Nothing may take apt's lock from a job, or restart the runner after a job's own apt-get.
systemctl stop apt-daily.timer apt-daily-upgrade.timer || true
mkdir -p /etc/needrestart/conf.d
echo "\$nrconf{restart} = 'l';" >/etc/needrestart/conf.d/runner.conf
echo 'APT::Get::Assume-Yes "true"; Acquire::Retries "3"; DPkg::Lock::Timeout "120";' >/etc/apt/apt.conf.d/90runner
export DEBIAN_FRONTEND=noninteractive
packages=(build-essential cmake pkg-config autoconf automake libtool libssl-dev zlib1g-dev libicu-dev libkrb5-3 libyaml-dev
  git git-lfs gh openssh-client gnupg wget jq unzip zip xz-utils zstd rsync file lsb-release software-properties-common
  python3-pip python3-venv python3-dev python-is-python3 pipx)
command -v docker >/dev/null || packages+=(docker.io docker-buildx docker-compose-v2)
install_packages() {
  dpkg --configure -a || true # after a try that was cut short
  apt-get -q update --error-on=any && apt-get -q install --no-install-recommends "${packages[@]}"
}
retry install_packages >&2
command -v aws >/dev/null || retry snap install aws-cli --classic >&2

begin 'starting Docker'
retry systemctl start docker
retry docker info >/dev/null

begin 'adding the user runner'
id runner >/dev/null 2>&1 || useradd --create-home --shell /bin/bash runner
usermod --append --groups docker,adm runner
printf '%s\n' 'runner ALL=(ALL) NOPASSWD:ALL' 'Defaults:runner env_keep += "DEBIAN_FRONTEND"' >/etc/sudoers.d/runner
chmod 440 /etc/sudoers.d/runner
# The setup actions' builds work only from this path. Workflows write to the other two, as on GitHub's machines.
cache=/opt/hostedtoolcache home=/home/runner
install -d -o runner -g runner $cache $home/actions-runner
chmod 1777 /opt /usr/local/bin
[ -e /etc/pip.conf ] || printf '[global]\nbreak-system-packages = true\n' >/etc/pip.conf

begin 'waiting for its secret'
fetch
if [[ $reply != *'"secret"'* ]]; then
  signal ready # this is a standby, and its secret comes with its job
  until [[ $reply = *'"secret"'* ]]; do sleep 1 && fetch; done
fi
mine=$reply
retry item DeleteItem "$id"

begin 'downloading the runner'
cd $home/actions-runner
token=$(field Item downloadToken S <<<"$mine")
download() {
  curl -fsSL --connect-timeout 10 -m 300 ${token:+-H "Authorization: Bearer $token"} -o runner.tar.gz "$(field Item downloadURL S <<<"$mine")" &&
    sha256sum --check --quiet <<<"$(field Item downloadSHA256 S <<<"$mine")  runner.tar.gz" >&2
}
retry download
runuser -u runner -- tar -xzf runner.tar.gz
rm runner.tar.gz

begin 'starting the runner'
path=$home/.local/bin:$home/.cargo/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin
[ ! -d /usr/local/cuda/bin ] || path=/usr/local/cuda/bin:$path
release=$(lsb_release -rs)
listened=false busy=false
# run.sh exits 0 whatever happens, so only its output says how far it came.
while IFS= read -r line; do
  printf '%s\n' "$line" | tee -a $log || true # a job may have filled the disk
  if ! $listened && [[ $line = *': Listening for Jobs'* ]]; then
    listened=true
    signal ready || true
  elif ! $busy && [[ $line = *': Running job: '* ]]; then
    busy=true
    signal busy || true
  fi
done < <(ACTIONS_RUNNER_INPUT_JITCONFIG=$(field Item secret S <<<"$mine") runuser -u runner -- env PATH="$path" LANG=C.UTF-8 \
  ImageOS="ubuntu${release%%.*}" RUNNER_TOOL_CACHE=$cache AGENT_TOOLSDIRECTORY=$cache ./run.sh 2>&1)
# A runner that was removed while it booted, as when its job is cancelled, has not failed.
$listened || grep -q 'registration has been deleted' $log
signal 'done' || shutdown -h now
