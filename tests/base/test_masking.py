import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.masking import MASK, mask_credentials

_random = random.Random(5)


def generated(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def hexadecimal(length):
    return generated(length, "0123456789abcdef")


# `§` stands for the secret.
ANY_PASSWORD = r"""
DB_PASSWORD_PROD=§
export PGPASSWORD='§'
os.environ["DB_PASSWORD"] = "§"
os.getenv("DB_PASSWORD", "§")
const pw = process.env.DB_PASSWORD || "§";
define('DB_PASSWORD', '§');
ds.setPassword("§");
spring.datasource.password=§
  - name: DB_PASSWORD↵    value: §
<add key="SmtpPassword" value="§" />
**Password:** §
the admin password is §
docker login -u ci -p § registry.example
az login --service-principal -u app -p § --tenant t
tool --password § --verbose
tool --db-password=§
redis-cli -h cache -a § ping
sqlcmd -S db -U sa -P '§'
mongosh -u root -p §
echo "§" | docker login --password-stdin
openssl rsa -passin pass:§ -in a.pem
ALTER USER a IDENTIFIED BY '§';
requests.get(url, auth=("admin", "§"))
smtp.login("me@example.com", "§")
requirepass §
db.internal:5432:shop:app:§
log in with admin / §
DriverManager.getConnection(url, "scott", "§")
redis://:§@cache:6379/0
""".strip().split("\n")

ANY_TOKEN = r"""
API_KEY_PROD=§
os.environ["API_KEY"] = "§"
ENV['GITHUB_TOKEN_2'] ||= '§'
X-Api-Key: §
//registry.example/:_authToken=§
aws configure set aws_secret_access_key §
gh secret set DEPLOY --body §
setx OPENAI_API_KEY "§"
client = Client(apiKey="§", retries=3)
https://example.com/?access_token=§&page=2
TOKEN=${TOKEN:-§}
tracker login §
bot.login("§")
Client("account", "§")
""".strip().split("\n")


def assert_hidden(shape, secret):
    shape = shape.replace("↵", "\n")
    assert mask_credentials(shape.replace("§", secret)) == (shape.replace("§", MASK), 1)


@pytest.mark.parametrize("secret", ["Tr0ub4dor&3", "hunter22", generated(24)])
@pytest.mark.parametrize("shape", ANY_PASSWORD)
def test_a_password_is_hidden_whole(shape, secret):
    assert_hidden(shape, secret)


@pytest.mark.parametrize("secret", [generated(32), hexadecimal(40)])
@pytest.mark.parametrize("shape", ANY_TOKEN)
def test_a_token_is_hidden_whole(shape, secret):
    assert_hidden(shape, secret)


@pytest.mark.parametrize(
    "token",
    [
        f"sk-ant-oat01-{generated(60)}",
        f"newvendor_{generated(36)}",
        f"tskey-auth-{generated(12)}-{generated(32)}",
        f"sk-or-v1-{hexadecimal(64)}",
        f"dapi{hexadecimal(32)}",  # Only the library's rules know these two.
        f"dop_v1_{hexadecimal(64)}",
    ],
)
def test_a_token_needs_no_name(token):
    assert_hidden("é try § next", token)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {hexadecimal(40)}\ncache key: {hexadecimal(64)}",
        f"image@sha256:{hexadecimal(64)}",
        f'"integrity": "sha512-{generated(86)}=="',
        f'"session_id": "3f2a9c1e-77b0-4c11-9d3e-5a6b7c8d9e0f", "tool": "toolu_01{generated(22)}"',
        "token = b64encode(pair).decode()\ntoken = token[:-1]",
        "auth_token = base64_token2",
        "password = new_password2\npassword = USER_2\nlogin(password=userInput)",
        "    DB_PASSWORD: SecretStr\n    password: FormControl\n    DB_PASSWORD: fromVault,",
        "login(user=user, password=password)",
        "privateKey: Uint8Array\npassword: string;",
        'password = input("Enter your password: ")',
        "TOKEN_URL=https://example.com/oauth2/token\nPASSWORD_MIN_LENGTH=12",
        "max_tokens: 4096, input_tokens=123456789012",
        'echo "${TOKEN:0:8}"; docker run -p 8080:80 app; mkdir -p src/a1',
        "--- PASS: TestOAuth2Flow (0.01s)",
        "The token is valid for 24h, and the password is required.",
        "password: ${{ secrets.REGISTRY_PASSWORD }}",
        "AbstractSingletonProxyFactoryBean2ForHttp11Requests",
    ],
)
def test_what_opens_nothing_is_left_alone(text):
    assert mask_credentials(text) == (text, 0)


NEAR_A_LABEL = r"""
connect("db","root","§")
new PDO($dsn, 'shop', '§');
| admin password | § |
<td>Password</td><td>§</td>
| user | password |\n|---|---|\n| ann | - |\n| bob | § |
username,password,role\nbob,§,admin
数据库密码：§，请保密
管理员密码是§。
Пароль: §
mot de passe : §
The password for the admin account is §.
Password:\n§
use § as the password
root:§@tcp(db:3306)/shop
"""


@pytest.mark.parametrize("secret", ["hunter2pw", "Tr0ub4dor&3x"])
@pytest.mark.parametrize("shape", NEAR_A_LABEL.strip().splitlines())
def test_a_password_is_hidden_in_prose_tables_and_calls(shape, secret):
    shape = shape.replace(r"\n", "\n")
    assert mask_credentials(shape.replace("§", secret)).text == shape.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "| password | string | required |",
        "Hash the password with argon2id or pbkdf2, not sha256sum.",
        "password = encodeBase64(value)",
        "请输入密码：然后按回车",
        'connect("localhost", "orders")',
    ],
)
def test_ordinary_words_near_a_label_are_left_alone(text):
    assert mask_credentials(text).text == text


@pytest.mark.parametrize("secret", ["tiger_sky1895", "Summer_2024", "S3cure_Pass!", "MyPassword123"])
@pytest.mark.parametrize(
    "shape",
    [
        "db:↵  password: §↵  host: db",
        "password = §",
        "host=db password=§ dbname=shop",
        "CREATE ROLE app WITH LOGIN PASSWORD '§';",
        "define('DB_PASSWORD', '§');",
        "Passwort: §",
    ],
)
def test_a_password_may_have_an_underscore_or_the_word_for_one(shape, secret):
    assert_hidden(shape, secret)


@pytest.mark.parametrize("secret", ["CorrectHorse", "blue_fox"])
@pytest.mark.parametrize(
    "shape",
    [
        "    POSTGRES_PASSWORD: §",
        "spring.datasource.password=§",
        "<password>§</password>",
        "Server=db;User Id=sa;Password=§;",
        "jdbc:mysql://db/shop?user=a&password=§&ssl=true",
        "kubectl create secret generic db --from-literal=password=§",
    ],
)
def test_where_no_code_can_stand_a_password_needs_no_digit(shape, secret):
    assert_hidden(shape, secret)


def test_a_backup_of_an_agents_settings_is_a_credential_file():
    assert is_credential_file("settings.json.ctxtop-backup-2")


@pytest.mark.parametrize(
    ("shape", "secret"),
    [
        ("join --token §", "iuna3n.k37ra7zzzidr24x9"),
        ("DB_PASSWORD=§", "john.smith1984"),
        ("mysql --password=§ shop", "my.secret1"),
        ("password: |↵  §↵user: me", "first line\n  second line"),
        ("postgres://app:§@db/shop", "p@ss/w0rd"),
        ("DB_PASSWORD=§↵A=1", "two words7here"),
        ("A temporary password is generated for root@localhost: §", "k>Jw(9-dq;Xr"),
        ("root:§@tcp(db:3306)/shop", "p@ssw0rd"),
        ("PGPASSWORD=§ psql -h db", "hunter22"),
    ],
)
def test_a_value_ends_where_its_syntax_says(shape, secret):
    assert_hidden(shape, secret)


PIECES = st.sampled_from([*ANY_PASSWORD, *ANY_TOKEN, "İ", "\udc80", '"', "=", " "])


@given(st.lists(PIECES, max_size=4), st.sampled_from(ANY_TOKEN), st.lists(PIECES, max_size=4))
def test_other_lines_never_uncover_a_credential(above, shape, below):
    secret = "Zq8vTn4LwXk2Rb7Yh3McZq8vTn4L"
    masked = mask_credentials("\n".join([*above, shape.replace("§", secret), *below])).text
    assert secret[:8] not in masked and secret[-8:] not in masked


def test_names_and_paths_do_not_load_the_vendors_rules(monkeypatch):
    monkeypatch.setattr("ctxtop.core.base.masking._scanner", lambda: pytest.fail("The rules were loaded."))
    text = "TestRun_DecodeV2CapabilityAdvertisement /var/folders/gz/h7sjhvz13cb0gcrzzcncqtyw0000gn/T"
    assert mask_credentials(text).text == text
