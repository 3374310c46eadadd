import pytest

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.masking import MASK, mask_credentials
from tests.builders import Claude

SECRET = "Zq8vTn4LwXk2Rb7Yh3Mc" * 2

# `%` stands for the secret.
HIDDEN = r"""
DB_PASSWORD=%
DB_PASS=%
MYSQL_PWD=%
SECRET_KEY_BASE=%
export STRIPE_KEY=%
API_KEY =%
token:%
{"api_key": "%"}
{\"api_key\": \"%\"}
"auth": "%"
{"name":"DB_PASSWORD","value":"%"}
'password' => '%',
password := "%"
password: str = "%"
<password>%</password>
client-key-data: %
Server=x;Pwd=%;
Authorization: Bearer %
Authorization: %
curl -s -u admin:% localhost
mysql -uroot -p% shop
machine example.com login me password %
ENV API_TOKEN %
CREATE USER a WITH PASSWORD '%';
postgres://app:%@db/x
https://%@example.com/x
https://example.com/?a=1&sig=%&b=2
""".strip().split("\n")


@pytest.mark.parametrize("shape", HIDDEN)
def test_the_value_is_hidden_and_its_name_kept(shape):
    assert mask_credentials(shape.replace("%", SECRET)) == (shape.replace("%", MASK), 1)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("  POSTGRES_PASSWORD: correcthorse\n", "  POSTGRES_PASSWORD: [masked]\n"),
        ("PASSWORD=123456", "PASSWORD=[masked]"),
        ("PASSWORD=ab(c;d&e", "PASSWORD=[masked]"),
        ('password="it\'s \\"mine\\" too"', 'password="[masked]"'),
        ("postgres://app:p@ss@db/x", "postgres://app:[masked]@db/x"),
        ("Cookie: a=1; session=abc", "Cookie: [masked]"),
        (f"first\\nghp_{SECRET}", "first\\n[masked]"),
        (f"\x1b[32mAPI_KEY\x1b[0m={SECRET}", "API_KEY=[masked]"),
    ],
)
def test_awkward_values(text, masked):
    assert mask_credentials(text) == (masked, 1)


@pytest.mark.parametrize(
    "text",
    [
        "token = parse(x); max_token=4096; password: str",
        "PASSWORD=$DB_PASSWORD",
        'SECRET=os.environ["SECRET"]',
        "self.password = password",
        "if token == other2:",
        "PWD=/home/me bypass=enabled primary_key=customer_id",
        "\x1b[31mPASSWORD=[masked]",
    ],
)
def test_code_is_left_alone(text):
    assert mask_credentials(text) == (text, 0)


def test_a_slice_that_cuts_through_a_credential_is_masked(ctxtop, project, tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\n" + f"{SECRET}\n" * 20 + "-----END PRIVATE KEY-----\n"
    record = "{" + '"a":1,' * 200 + f'"password":"{SECRET}",' + '"b":2,' * 15 + '"findme":1,' + '"b":2,' * 99
    (project / "a.log").write_text(key + record)
    ctxtop("index", "a.log")
    log = Claude()
    log.user("Look.")
    log.run("cat a", record)
    hit = ctxtop("search", "findme", "--session", log.write(tmp_path / "s.jsonl"), "--json").json["hits"][1]
    assert "Yh3Mc" in hit["text"] and "password" not in hit["text"]
    for choice in (["--address", "a.log:5-6"], ["--search", "findme"], ["--address", hit["address"]]):
        result = ctxtop("export", *choice, "--json")
        assert "Yh3Mc" not in result.out and result.json["masked_credentials"] == 1


def test_credential_files():
    private = [".env", "a/.env~", ".env-prod", "tls.key.bak", "my-service-account.json", "/h/.aws/config"]
    public = [".env.example", "id_rsa.pub", "environment.py", "keys.md", "", "docker/config.json"]
    assert [name for name in private + public if is_credential_file(name)] == private
