#!/bin/sh
# Makes the stores in this folder with keytool and OpenSSL. The key protects nothing.
set -eu
export LC_ALL=C.UTF-8
cd "$(dirname "$0")"
rm -f ./*.pem ./*.p12 ./*.jks
ec="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500"
openssl req -x509 $ec -subj /CN=root -keyout root-key.pem -out root.pem
openssl req -x509 $ec -subj /CN=client -CA root.pem -CAkey root-key.pem -keyout key.pem -out cert.pem
rm root-key.pem

openssl ec -in key.pem -out key-sec1.pem
openssl ec -in key.pem -aes256 -passout pass:keypass -out key-traditional.pem
openssl pkcs8 -topk8 -in key.pem -v2 aes256 -passout pass:keypass -out key-pbes2.pem
openssl pkcs8 -topk8 -in key.pem -v1 PBE-SHA1-3DES -passout pass:keypass -out key-3des.pem
openssl pkcs12 -export -inkey key.pem -in cert.pem -certfile root.pem -name client -passout pass:storepass -out openssl.p12

from="-importkeystore -srckeystore openssl.p12 -srcstorepass storepass -srcalias client"
keytool $from -deststoretype JKS -destkeystore client.jks -deststorepass storepass -destkeypass keypass
keytool $from -deststoretype JKS -destkeystore unicode.jks -deststorepass пароль -destkeypass пароль
keytool $from -deststoretype PKCS12 -destkeystore pkcs12-inside.jks -deststorepass storepass
keytool $from -deststoretype PKCS12 -destkeystore java8.p12 -deststorepass storepass -J-Dkeystore.pkcs12.legacy
keytool -importcert -noprompt -file root.pem -storetype JKS -keystore trust.jks -storepass storepass
keytool -importcert -noprompt -file root.pem -storetype PKCS12 -keystore trust.p12 -storepass storepass
